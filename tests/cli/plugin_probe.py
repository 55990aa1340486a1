"""Installs the plugin in real QGIS, uses it, and prints what happened as JSON.

Run by the system's Python: `plugin_probe.py ZIP STEPS`. Each step has an `algorithm` and its
`values`, and may have `cancel_at`, the stage and per cent at which to cancel. A value
{"layer": NAME} is the project's layer of that name; with "source" and "provider" it is added first.
"""

import json
import sys
from pathlib import Path
from unittest import mock

import qgis.utils
from qgis import core
from qgis.PyQt.QtCore import QEventLoop, Qt


class Log(core.QgsProcessingFeedback):
    def __init__(self, cancel_at):
        super().__init__(False)
        self.told, self.cancel_at = (
            {"info": [], "stages": [], "errors": [], "percent": []},
            cancel_at,
        )
        self.progressChanged.connect(self.advance, Qt.DirectConnection)

    def advance(self, percent):
        self.told["percent"].append(percent)
        if [*self.told["stages"][-1:], percent] == self.cancel_at:
            self.cancel()

    def pushInfo(self, text):
        self.told["info"].append(text)

    pushCommandInfo = pushWarning = pushInfo

    def setProgressText(self, text):
        self.told["stages"].append(text)

    def reportError(self, text, fatal=False):
        self.told["errors"].append(text)


def install(archive):
    """With QGIS's own installer. Only the main window is a stand-in."""
    home = Path(core.QgsApplication.qgisSettingsDirPath(), "python/plugins")
    home.mkdir(parents=True, exist_ok=True)
    shipped = Path(core.QgsApplication.pkgDataPath(), "python")
    sys.path += [str(home), str(shipped), str(shipped / "plugins")]
    qgis.utils.home_plugin_path, qgis.utils.plugin_paths = str(home), [str(home)]
    from processing.core.ProcessingConfig import ProcessingConfig

    ProcessingConfig.initialize()
    qgis.utils.iface = window = mock.MagicMock()
    from pyplugin_installer import instance

    instance().installFromZipFile(archive)
    return window.pluginManagerInterface().pushMessage.call_args[0][0]


def resolved(value, project):
    if isinstance(value, list):
        return [resolved(it, project) for it in value]
    if not isinstance(value, dict):
        return value
    if "source" in value:
        layer = core.QgsVectorLayer(value["source"], value["layer"], value["provider"])
        project.addMapLayer(layer).setSubsetString(value.get("filter", ""))
    return project.mapLayersByName(value["layer"])[0].id()


def take(step, project):
    """In the background, as the dialog does."""
    algorithm = core.QgsApplication.processingRegistry().algorithmById(step["algorithm"])
    values = {name: resolved(it, project) for name, it in step["values"].items()}
    context, log, loop = core.QgsProcessingContext(), Log(step.get("cancel_at")), QEventLoop()
    context.setProject(project)
    assert algorithm.checkParameterValues(values, context) == (True, "")
    before, results = set(project.mapLayers()), {}
    task = core.QgsProcessingAlgRunnerTask(algorithm, values, context, log)
    if not task.isCanceled():
        task.executed.connect(lambda _, found: (results.update(found), loop.quit()))
        core.QgsApplication.taskManager().addTask(task)
        loop.exec_()
    nodes = project.layerTreeRoot().findLayers()
    layers = [describe(it) for it in nodes if it.layerId() not in before]
    kept = {str(it): it.stat().st_mtime_ns for it in Path(values["OUTPUT"]).glob(".*/**/*.parts")}
    return {**log.told, "results": results, "layers": layers, "kept": kept}


def describe(node):
    layer = node.layer()
    renderer = layer.renderer() and layer.renderer().type()
    found = {"name": layer.name(), "valid": layer.isValid(), "visible": node.isVisible()}
    return found | {"renderer": renderer, "rights": layer.metadata().rights()}


def main(archive, steps):
    found = {"installed": install(archive)}
    provider = core.QgsApplication.processingRegistry().providerById("isoscape")
    found["parameters"] = {
        it.name(): {each.name(): each.type() for each in it.parameterDefinitions()}
        for it in provider.algorithms()
    }
    project = core.QgsProject.instance()
    found["steps"] = {name: take(step, project) for name, step in json.loads(steps).items()}
    assert project.write(saved := str(Path(archive).with_name("mine.qgz")))
    project.clear()
    assert project.read(saved)
    found["reopened"] = [describe(it) for it in project.layerTreeRoot().findLayers()]
    project.clear()
    found["unloaded"] = qgis.utils.unloadPlugin("isoscape_processing")
    print(json.dumps(found))


if __name__ == "__main__":
    application = core.QgsApplication([], True)
    application.initQgis()
    main(*sys.argv[1:])
    application.exitQgis()
