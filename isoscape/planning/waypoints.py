"""A plan as GPX 1.1, for a GPS receiver or a phone."""

from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from isoscape import __version__
from isoscape.runtime.files import write_bytes

_NAMESPACE = "http://www.topografix.com/GPX/1/1"


def write_waypoints(path: Path, sites: pd.DataFrame) -> None:
    """Names start with the rank, padded so that a receiver lists them in order."""
    root = ElementTree.Element(
        "gpx", version="1.1", creator=f"isoscape {__version__}", xmlns=_NAMESPACE
    )
    for site in sites.to_dict("records"):
        # GPX allows -180 but not 180.
        lon = (round(site["lon"], 6) + 180) % 360 - 180
        point = ElementTree.SubElement(root, "wpt", lat=f"{site['lat']:.6f}", lon=f"{lon:.6f}")
        name = f"{site['rank']:0{len(str(len(sites)))}} {site.get('id', '')}".strip()
        ElementTree.SubElement(point, "name").text = "".join(
            letter if letter.isprintable() else " " for letter in name
        )
        ElementTree.SubElement(point, "desc").text = f"Predicted 87Sr/86Sr {site['mean']:.4f}"
    ElementTree.indent(root)
    write_bytes(path, ElementTree.tostring(root, "utf-8", xml_declaration=True))
