"""Opens projects and rasters in real QGIS and prints what it finds, as JSON.

Run by the system's Python: `qgis_probe.py FILE...`. Each file is also drawn to `FILE.png`, one
pixel to a cell for a raster, and a project's print layout to `FILE.layout.png`.
With PRINT in the environment, the layout is drawn once more, for its texts.
"""

import json
import os
import sys
from xml.etree import ElementTree

from qgis.core import (
    QgsApplication,
    QgsExpressionContext,
    QgsExpressionContextUtils,
    QgsLayoutExporter,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProject,
    QgsRasterLayer,
    QgsRenderContext,
)
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QColor, QPainter
from qgis.PyQt.QtSvg import QSvgGenerator


def draw(layers, crs, extent, size, scale=None):
    settings = QgsMapSettings()
    settings.setLayers(layers)
    settings.setDestinationCrs(crs)
    settings.setOutputSize(size)
    settings.setExtent(extent)
    settings.setBackgroundColor(QColor(0, 0, 0, 0))
    # As a canvas does. Without it, whatever depends on the scale is not drawn.
    context = QgsExpressionContext()
    context.appendScope(QgsExpressionContextUtils.mapSettingsScope(settings))
    if scale:
        context.lastScope().setVariable("map_scale", scale)
    settings.setExpressionContext(context)
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    assert not job.errors(), [error.message for error in job.errors()]
    return job.renderedImage()


def printed(layout, path):
    """The texts as the layout draws them, after any expression is evaluated."""
    layout.renderContext().setTextRenderFormat(QgsRenderContext.TextFormatAlwaysText)
    sheet = QSvgGenerator()
    sheet.setFileName(path)
    sheet.setSize(QSize(300, 210))
    painter = QPainter(sheet)
    QgsLayoutExporter(layout).renderPage(painter, 0)
    painter.end()
    return [it.text for it in ElementTree.parse(path).findall(".//{*}text")]


def probe_layout(layout, path):
    image = QgsLayoutExporter(layout).renderPageToImage(0, QSize(), 60)
    image.save(f"{path}.layout.png")
    shown, bar = layout.itemById("map"), layout.itemById("scale bar")
    model = layout.itemById("legend").model()
    nodes = [it for it in model.rootGroup().findLayers() if it.isVisible()]
    return {
        "printed": "PRINT" in os.environ and printed(layout, f"{path}.layout.svg"),
        "title": layout.itemById("title").currentText(),
        "credits": layout.itemById("credits").currentText(),
        "legend": [it.data(0) for node in nodes for it in model.layerLegendNodes(node)],
        "has_graticule": shown.grid().enabled() and shown.grid().crs().authid() == "EPSG:4326",
        "bar_is_linked": bar.linkedMap() == shown,
    }


def painted(image):
    """How many pixels are not wholly transparent."""
    pixels = image.constBits().asstring(image.byteCount())
    return len(pixels) // 4 - pixels[3::4].count(0)


def edges(extent):
    return [extent.xMinimum(), extent.yMinimum(), extent.xMaximum(), extent.yMaximum()]


def describe(layer):
    found = {"name": layer.name(), "valid": layer.isValid(), "source": layer.source()}
    if not layer.isValid():
        return found
    found |= {"crs": layer.crs().authid(), "wkt": layer.crs().toWkt()}
    found["renderer"] = layer.renderer().type()
    found |= {"rights": layer.metadata().rights(), "licences": layer.metadata().licenses()}
    if isinstance(layer, QgsRasterLayer):
        items = layer.renderer().legendSymbologyItems()
        return found | {"legend": [[label, colour.name()] for label, colour in items]}
    items = layer.renderer().legendSymbolItems()
    found["legend"] = [[item.label(), item.symbol().color().name()] for item in items]
    context, renderer = QgsRenderContext(), layer.renderer().clone()
    renderer.startRender(context, layer.fields())
    symbols = [renderer.symbolForFeature(feature, context) for feature in layer.getFeatures()]
    found["features"] = [symbol and symbol.color().name() for symbol in symbols]
    renderer.stopRender(context)
    if layer.labelsEnabled():
        column = layer.labeling().settings().fieldName
        found["labels"] = [str(feature[column]) for feature in layer.getFeatures()]
    return found


def probe_raster(path):
    layer = QgsRasterLayer(path, "raster")
    size = QSize(layer.width(), layer.height())
    draw([layer], layer.crs(), layer.extent(), size).save(f"{path}.png")
    return describe(layer)


def probe_project(path):
    project = QgsProject.instance()
    canvas = QgsMapCanvas()
    canvas.setObjectName("theMapCanvas")
    assert project.read(path), project.error()
    root, crs, size = project.layerTreeRoot(), project.crs(), QSize(1000, 1000)
    view = project.viewSettings().defaultViewExtent()
    draw(root.checkedLayers(), crs, view, size).save(f"{path}.png")
    layers = [
        describe(node.layer())
        | {
            "visible": node.isVisible(),
            "group": node.parent().name(),
            "exclusive": node.parent().isMutuallyExclusive(),
            # At one scale, a symbol has the same size on every map.
            "painted": painted(draw([node.layer()], crs, view, size, scale=4e6)),
        }
        for node in root.findLayers()
    ]
    found = {"title": project.title(), "crs": crs.authid(), "wkt": crs.toWkt(), "layers": layers}
    found |= {"view": edges(view), "canvas": edges(canvas.extent())}
    found["layout"] = probe_layout(project.layoutManager().layoutByName("Map"), path)
    project.clear()
    return found


if __name__ == "__main__":
    application = QgsApplication([], True)
    application.initQgis()
    probes = [probe_project if path.endswith(".qgz") else probe_raster for path in sys.argv[1:]]
    print(json.dumps([probe(path) for probe, path in zip(probes, sys.argv[1:], strict=True)]))
    application.exitQgis()
