"""A job's layers, with their styles, as a group at the top of the user's project."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from qgis.core import QgsDataProvider, QgsLayerTree, QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import QThread

from .settings import WRITTEN

_FOLDER = "isoscape/folder"


def add_results(folder: Path, project: Any) -> None:
    """The layers of the job's own project; or its tables, if it has none."""
    # Within a model, this runs on a thread that must not touch the project.
    if QThread.currentThread() != project.thread():
        return
    own, tables = QgsProject(), sorted(folder.glob("*.csv"))
    _remove_earlier(folder, project)
    group = project.layerTreeRoot().insertGroup(0, folder.name)
    group.setCustomProperty(_FOLDER, str(folder.resolve()))
    if (folder / WRITTEN["project"]).exists():
        own.read(str(folder / WRITTEN["project"]), QgsProject.ReadFlag.FlagDontLoadLayouts)
        group.setName(f"{own.title()} ({folder.name})")
        _copy(own.layerTreeRoot(), group, own, project)
    else:
        for table in tables:
            layer = QgsVectorLayer(str(table), table.stem, "ogr")
            group.addLayer(project.addMapLayer(layer, False))
    for node in group.findLayers():
        node.layer().setCustomProperty(_FOLDER, str(folder.resolve()))


def _remove_earlier(folder: Path, project: Any) -> None:
    """The layers of results that were just replaced. Any that the user put beside them stay."""
    root, mark = project.layerTreeRoot(), str(folder.resolve())
    for group in root.findGroups(True):
        if group.customProperty(_FOLDER) == mark:
            layers = filter(None, (it.layer() for it in group.findLayers()))
            project.removeMapLayers(
                [it.id() for it in layers if it.customProperty(_FOLDER) == mark]
            )
            if not group.findLayers():
                group.parent().removeChildNode(group)
            return


def _copy(source: Any, target: Any, own: Any, project: Any) -> None:
    for node in source.children():
        if QgsLayerTree.isGroup(node):
            copy = target.addGroup(node.name())
            _copy(node, copy, own, project)
            copy.setIsMutuallyExclusive(node.isMutuallyExclusive())
        elif node.name() == WRITTEN["opaque_layer"]:
            # It would hide all that the project had before.
            continue
        else:
            copy = target.addLayer(project.addMapLayer(_adopted(node.layer(), own, project), False))
            for key in node.customProperties():
                copy.setCustomProperty(key, node.customProperty(key))
            copy.layer().legend().itemsChanged.emit()
        copy.setItemVisibilityChecked(node.itemVisibilityChecked())
        copy.setExpanded(node.isExpanded())


def _adopted(layer: Any, own: Any, project: Any) -> Any:
    """A layer that lay inside the job's project moves inside the user's."""
    copy, path = layer.clone(), Path(layer.source())
    copy.setMetadata(layer.metadata())
    if path in map(Path, own.attachedFiles()):
        attached = shutil.copyfile(path, project.createAttachedFile(path.name))
        copy.setDataSource(attached, layer.name(), "ogr", QgsDataProvider.ProviderOptions())
    return copy
