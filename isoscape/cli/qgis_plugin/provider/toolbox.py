"""The plugin, its provider, and an algorithm for each command."""

from __future__ import annotations

import html
from pathlib import Path
from typing import Any

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import (
    QgsApplication,
    QgsProcessingAlgorithm,
    QgsProcessingOutputHtml,
    QgsProcessingParameterBoolean,
    QgsProcessingProvider,
)

from .fields import Arguments, parameter_for
from .results import add_results
from .running import run
from .settings import PROGRAM, WRITTEN


class Plugin:
    def initProcessing(self) -> None:
        self.provider = Provider()
        QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        QgsApplication.processingRegistry().removeProvider(self.provider)


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "isoscape"

    def name(self) -> str:
        return "isoscape"

    def versionInfo(self) -> str:
        return WRITTEN["version"]

    def load(self) -> bool:
        text = "The isoscape program (empty for the one that wrote this plugin)"
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        ProcessingConfig.addSetting(Setting(self.name(), PROGRAM, text, "", valuetype=Setting.FILE))
        ProcessingConfig.readSettings()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        ProcessingConfig.removeSetting(PROGRAM)

    def loadAlgorithms(self) -> None:
        for command in WRITTEN["commands"]:
            self.addAlgorithm(Algorithm(command))


class Algorithm(QgsProcessingAlgorithm):
    def __init__(self, command: dict[str, Any]) -> None:
        super().__init__()
        self.command, self.fields = command, command["parameters"]
        self.writes_folder = self.fields[-1]["kind"] == "new folder"

    def createInstance(self) -> Algorithm:
        return Algorithm(self.command)

    def name(self) -> str:
        return "_".join(self.command["words"])

    def displayName(self) -> str:
        return f"{self.command['title']} ({' '.join(self.command['words'])})"

    def group(self) -> str:
        return self.command["group"]

    def groupId(self) -> str:
        return self.group().lower()

    def shortHelpString(self) -> str:
        lines = [self.command["help"], *(it["help"] for it in self.fields if not it["flag"])]
        if any(it["kind"] == "map" for it in self.fields):
            lines.append("Any map of a build, such as its Mean, stands for the build's folder.")
        lines.append("Choose an output: QGIS deletes a temporary one when it closes.")
        return "\n".join(map(html.escape, dict.fromkeys(lines)))

    def initAlgorithm(self, configuration: Any = None) -> None:
        for field in self.fields:
            self.addParameter(parameter_for(field))
        if self.writes_folder:
            text = "Add the results to the project"
            self.addParameter(QgsProcessingParameterBoolean("ADD_RESULTS", text, True))
            self.addOutput(QgsProcessingOutputHtml("REPORT", "Report"))

    def checkParameterValues(self, parameters: dict[str, Any], context: Any) -> tuple[bool, str]:
        """A file that QGIS cannot open as a layer may still be one that isoscape reads."""
        for it in self.parameterDefinitions():
            if not it.checkValueIsAcceptable(parameters.get(it.name())):
                return False, f"Give a value for: {it.description()}"
        return True, ""

    def prepareAlgorithm(self, parameters: dict[str, Any], context: Any, feedback: Any) -> bool:
        """Layers may be read only here, on QGIS's main thread."""
        self.arguments = Arguments(self, parameters, context, feedback)
        self.words = [*self.command["words"], *self.arguments.words()]
        self.adds = self.writes_folder and self.parameterAsBool(parameters, "ADD_RESULTS", context)
        return True

    def processAlgorithm(self, parameters: Any, context: Any, feedback: Any) -> dict[str, str]:
        output = Path(self.arguments.output)
        self.results = {}
        if run(self.words, feedback):
            report = {"REPORT": str(output / WRITTEN["report"])} if self.writes_folder else {}
            self.results = {"OUTPUT": str(output), **report}
        elif self.name() == "build":
            feedback.pushInfo(f"To carry on from here, run it again with the output {output}.")
        return self.results

    def postProcessAlgorithm(self, context: Any, feedback: Any) -> dict[str, str]:
        if self.results and self.adds and context.project():
            add_results(Path(self.results["OUTPUT"]), context.project())
        return self.results
