"""Opens projects and rasters in real QGIS and prints what it finds, as JSON.

Run by the system's Python: `qgis_probe.py FILE...`. Each file is also drawn to `FILE.png`, one
pixel to a cell for a raster, and a project's legend to `FILE.legend.png`.
"""

import json
import sys

from qgis.core import (
    QgsApplication,
    QgsLayerTreeModel,
    QgsLegendRenderer,
    QgsLegendSettings,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProject,
    QgsRasterLayer,
    QgsRenderContext,
)
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import QSize, Qt
from qgis.PyQt.QtGui import QColor, QImage, QPainter

PIXELS_PER_MM = 4


def draw(layers, crs, extent, size):
    settings = QgsMapSettings()
    settings.setLayers(layers)
    settings.setDestinationCrs(crs)
    settings.setOutputSize(size)
    settings.setExtent(extent)
    settings.setBackgroundColor(QColor(0, 0, 0, 0))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    assert not job.errors(), [error.message for error in job.errors()]
    return job.renderedImage()


def draw_legend(root):
    model = QgsLayerTreeModel(root)
    renderer = QgsLegendRenderer(model, QgsLegendSettings())
    size = renderer.minimumSize() * PIXELS_PER_MM
    image = QImage(size.toSize(), QImage.Format_ARGB32)
    image.setDotsPerMeterX(PIXELS_PER_MM * 1000)
    image.setDotsPerMeterY(PIXELS_PER_MM * 1000)
    image.fill(Qt.white)
    painter = QPainter(image)
    renderer.drawLegend(painter)
    painter.end()
    return image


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
    draw_legend(root).save(f"{path}.legend.png")
    layers = [
        describe(node.layer())
        | {
            "visible": node.isVisible(),
            "group": node.parent().name(),
            "exclusive": node.parent().isMutuallyExclusive(),
            "painted": painted(draw([node.layer()], crs, view, size)),
        }
        for node in root.findLayers()
    ]
    found = {"title": project.title(), "crs": crs.authid(), "wkt": crs.toWkt(), "layers": layers}
    found |= {"view": edges(view), "canvas": edges(canvas.extent())}
    project.clear()
    return found


if __name__ == "__main__":
    application = QgsApplication([], True)
    application.initQgis()
    probes = [probe_project if path.endswith(".qgz") else probe_raster for path in sys.argv[1:]]
    print(json.dumps([probe(path) for probe, path in zip(probes, sys.argv[1:], strict=True)]))
    application.exitQgis()
