"""What flows where, and how much each reach adds, on networks small enough to work by hand."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine

from isoscape import IsoscapeError
from isoscape.rivers.network import read_network
from isoscape.rivers.simulation import SimulatedBasin

# Two sources meet, a third joins lower down, and the river ends. In km.
LINES = {
    1: [(-3, 14), (0, 10)],
    2: [(3, 14), (0, 10)],
    3: [(0, 10), (0, 6)],
    4: [(6, 6), (0, 6)],
    5: [(0, 6), (0, 0)],
}
FLOW = {"1": ["3"], "2": ["3"], "3": ["5"], "4": ["5"], "5": []}


def layer(lines=LINES, **columns):
    shapes = [
        shapely.LineString(1000 * np.array(it) + (500_000, 6_500_000)) for it in lines.values()
    ]
    return geopandas.GeoDataFrame({"id": [*lines], **columns}, geometry=shapes, crs="EPSG:32730")


def flow_of(network):
    ids, shares = network.labels["reach"].astype(str).to_numpy(), network.flow.shares.toarray()
    return {name: ids[column > 0].tolist() for name, column in zip(ids, shares.T, strict=True)}


def test_plain_lines_flow_where_they_meet_and_weigh_by_length():
    network = read_network(layer())
    assert flow_of(network) == FLOW
    assert network.flow.gathered(network.weights.water) == pytest.approx([5, 5, 14, 6, 26], 1e-3)


@pytest.mark.parametrize("suffix", ["shp", "gpkg", "geojson"])
def test_a_file_in_degrees_with_heights_and_parts_gives_the_same(suffix, tmp_path):
    lines = layer().to_crs(4326)
    parts = [shapely.MultiLineString([it]) for it in shapely.force_3d(lines.geometry.to_numpy())]
    lines.set_geometry(parts, crs=4326).to_file(path := tmp_path / f"lines.{suffix}")
    assert flow_of(read_network(path)) == FLOW


def test_a_tributary_cuts_the_line_that_it_ends_on_and_the_parts_share_its_area():
    lines = {1: LINES[1], 2: LINES[2], 3: [(0, 10), (0, 0)], 4: [(6, 6), (0.03, 6)]}
    network = read_network(layer(lines, AreaSqKM=[1, 2, 10, 3], TotDASqKM=[1, 2, 16, 3]))
    assert flow_of(network) == {"1": ["3-1"], "2": ["3-1"], "3-1": ["3-2"], "3-2": [], "4": ["3-2"]}
    assert network.weights.water == pytest.approx([1, 2, 4, 6, 3], 1e-3)


def test_small_gaps_are_closed_and_a_wide_one_leaves_a_piece():
    lines = LINES | {1: [(-3, 14), (-0.01, 10.04)], 2: [(3, 14), (0.01, 10.04)]}
    network = read_network(layer(lines))
    assert (flow_of(network), network.notes) == (
        FLOW,
        ["Closed 2 gaps of up to 100 m between lines."],
    )
    apart = layer(LINES | {4: [(6, 6), (0.3, 6)]})
    assert flow_of(read_network(apart)) == FLOW | {"4": []}
    assert flow_of(read_network(apart, gap=400)) == FLOW


@pytest.mark.parametrize("wrong", [1, 2, 3])
def test_a_line_drawn_the_wrong_way_is_refused_by_name_or_turned(wrong):
    lines = LINES | {wrong: LINES[wrong][::-1], 6: [(0, 0), (0, -1)], 7: [(0, -1), (0, -2)]}
    lines = layer(lines, name=[*"ABCDEFG"])
    with pytest.raises(IsoscapeError, match=rf"around them: '{wrong} \({' ABC'[wrong]}\)'\. "):
        read_network(lines)
    assert flow_of(read_network(lines, wrong_way="turn")) == FLOW | {
        "5": ["6"],
        "6": ["7"],
        "7": [],
    }


@pytest.mark.parametrize("seed", range(3))
def test_any_shuffled_basin_with_gaps_or_drawn_upstream_keeps_its_flow(seed):
    basin = SimulatedBasin.of(200, seed)
    expected, lines = (
        basin.flow.gathered(np.ones(200)),
        basin.lines.sample(frac=1, random_state=seed),
    )
    points = shapely.get_coordinates(lines.geometry).reshape(200, -1, 2)
    moved = shapely.linestrings(points + basin.random.uniform(-20, 20, points.shape))
    for shapes in (moved, shapely.reverse(moved), lines.geometry.reverse().to_numpy()):
        network = read_network(lines.set_geometry(shapes, crs=lines.crs))
        assert network.flow.gathered(np.ones(200)) == pytest.approx(expected[lines.index])


def test_lines_drawn_either_way_need_the_mouth():
    basin = SimulatedBasin.of(100)
    lines, shapes = basin.lines, basin.lines.geometry
    mixed = lines.set_geometry(shapes.where(basin.random.random(100) < 0.5, shapes.reverse()))
    with pytest.raises(IsoscapeError, match="too many to tell where the river ends"):
        read_network(mixed, wrong_way="turn")
    mouth = tuple(shapes.to_crs(4326).iloc[0].coords[-1])
    assert (read_network(mixed, mouth=mouth).flow.shares != basin.flow.shares).nnz == 0
    with pytest.raises(IsoscapeError, match="give the longitude first"):
        read_network(mixed, mouth=mouth[::-1])


def test_a_braid_divides_the_water_and_loses_none():
    network = read_network(layer(LINES | {6: [(0, 10), (-1.5, 8), (0, 6)]}))
    assert network.flow.gathered(network.weights.water) == pytest.approx([5, 5, 9, 6, 31, 10], 1e-3)


def test_a_delta_is_kept_if_asked():
    delta = layer(LINES | {6: [(0, 6), (-8, 0)]})
    assert flow_of(read_network(delta, wrong_way="keep"))["3"] == ["5", "6"]


def test_a_loop_is_refused_by_name():
    with pytest.raises(IsoscapeError, match=r"in a loop: '3', '6'\."):
        read_network(layer(LINES | {6: [(0, 6), (-1.5, 8), (0, 10)]}))
    with pytest.raises(IsoscapeError, match=r"in a loop: '3', '5'\."):
        read_network(layer(next_down=[3, 3, 5, 5, 3]))


def test_hydrorivers_flows_by_its_ids_and_weighs_by_its_gain_in_discharge():
    lines = layer(
        LINES | {4: [(0.5, 6), (9, 9)]},
        NEXT_DOWN=[3, 3, 5, 5, 0],
        CATCH_SKM=[10, 10, 5, 20, 5],
        UPLAND_SKM=[10, 10, 25, 20, 50],
        DIS_AV_CMS=[1, 3, 4.5, 2, 7],
    ).rename(columns={"id": "HYRIV_ID"})
    assert flow_of(network := read_network(lines)) == FLOW
    assert network.weights.water == pytest.approx([1, 3, 0.5, 2, 0.5])
    # Without its fourth line, the area of that one still enters the river.
    thinned = read_network(lines.drop(columns="DIS_AV_CMS", index=3))
    assert thinned.weights.water == pytest.approx([10, 10, 5, 25])


def test_nhdplus_flows_by_its_nodes_without_its_coast():
    lines = layer(
        LINES | {6: [(0, 10), (-1.5, 8), (0, 6)], 7: [(-9, 0), (9, 0)]},
        FromNode=[1.0, 2, 3, 4, 5, 3, 6],
        ToNode=[3.0, 3, 5, 5, 6, 5, 7],
        Divergence=[0, 0, 1, 0, 0, 2, 0],
        FTYPE=["StreamRiver"] * 6 + ["Coastline"],
        AreaSqKM=[50, 51, 1, 2, 3, 1, 9],
    ).rename(columns={"id": "COMID"})
    network = read_network(lines)
    assert network.flow.gathered(network.weights.water) == pytest.approx([50, 51, 101, 2, 108, 2])
    assert network.notes == ["Left out, since they are coastlines: '7'."]


def test_weights_multiply_and_a_gap_is_reported():
    lines = layer(area=[1, 2, 3, 4, 5], Runoff=[2, 2, -9999, 4, 1], rock=[1, 1, 1, 1, 3])
    network = read_network(lines)
    assert network.weights.water == pytest.approx([2, 4, 6, 16, 5])
    assert "'Runoff' is unknown for 1 line" in network.notes[0]
    asked = read_network(lines, weight=["length", "ROCK"]).weights
    assert asked.water == pytest.approx([5, 5, 4, 6, 18], 1e-3)
    with pytest.raises(IsoscapeError, match="did you mean 'rock'"):
        read_network(lines, weight=["rocks"])


def test_an_area_that_sums_all_upstream_is_not_counted_twice():
    basin = SimulatedBasin.of(100)
    network = read_network(basin.lines.assign(area_km2=basin.truth["upstream_km2"]))
    assert network.weights.water == pytest.approx(basin.lines["area_km2"], abs=0.01)


def carried(network):
    return network.flow.gathered(network.weights.water)


@pytest.mark.parametrize("code", [0, -9998, np.nan, 0.001])
def test_a_line_without_its_discharge_adds_no_water_twice(code):
    network = read_network(layer(area=[10, 10, 5, 20, 5.5], discharge=[10, 10, code, 20, 45.5]))
    assert carried(network)[-1] == pytest.approx(50.5)
    assert "'discharge' is unknown for 1 line" in network.notes[0]


def test_the_lesser_arm_of_a_fork_does_not_add_the_basin_again():
    lines = layer(
        LINES | {6: [(0, 10), (-1.5, 8), (0, 6)]},
        ToCOMID=[3, 3, 5, 5, 0, 5],
        Divergence=[0, 0, 1, 0, 0, 2],
        AreaSqKM=[50, 51, 1, 2, 3, 1],
        TotDASqKM=[50, 51, 102, 2, 108, 102],
    )
    assert carried(read_network(lines))[4] == pytest.approx(108)


def test_sums_are_known_in_a_small_basin_and_in_another_unit():
    sums = np.array([50, 51, 102, 2, 107])
    for columns in {"area": sums}, {"area": [50, 51, 1, 2, 3], "upstream_area": 1e6 * sums}:
        assert carried(read_network(layer(**columns))) == pytest.approx(sums)


def test_a_concentration_among_the_weights_counts_once():
    lines = layer(area=[5, 4, 3, 2, 1], Concentration=[1, 9, 2, 2, 2])
    weights = read_network(lines, weight=["area", "concentration"]).weights
    assert (weights.water.tolist(), weights.concentrations[1]) == ([5, 4, 3, 2, 1], 9)
    assert read_network(lines, concentrations=False).weights.concentrations is None


def test_columns_of_nodes_are_checked_against_the_lines():
    nodes = {"from_id": [5, 4, 1, 2, 3], "to_id": [1, 1, 3, 3, 6]}
    assert flow_of(read_network(layer(**nodes))) == FLOW
    one = layer(FromNode=nodes["from_id"], ToNode=nodes["to_id"])
    other = one.assign(id=one["id"] + 10).set_geometry(one.translate(50_000))
    merged = read_network(pd.concat([one, other], ignore_index=True))
    assert carried(merged)[[4, 9]] == pytest.approx([26, 26], 1e-3)
    assert "do not fit the lines" in merged.notes[0]
    basin = SimulatedBasin.of(100)
    down = np.where(basin.flow.outflows, basin.flow.next_reaches + 1, 0)
    down[-1] = basin.lines.distance(basin.lines.geometry[99]).idxmax() + 1
    with pytest.raises(IsoscapeError, match=r"over 1,000 m away: '100'"):
        read_network(basin.lines.assign(next_down=down))


def test_a_line_that_was_cut_in_a_gis_keeps_its_place_and_its_area():
    lines = layer(
        LINES | {3: [(0, 10), (0, 9)], 6: [(0, 9), (0, 6)]},
        FromNode=[1, 2, 3, 4, 5, 3],
        ToNode=[3, 3, 5, 5, 6, 5],
        AreaSqKM=[50, 51, 20, 2, 3, 20],
    ).replace({"id": {6: 3}})
    assert carried(read_network(lines)) == pytest.approx([50, 51, 106, 2, 126, 121], 1e-3)


def test_only_the_national_datasets_own_directions_are_trusted():
    canal = LINES | {6: [(0, 6), (-1.5, 8), (0, 10)]}
    network = read_network(layer(canal, FlowDir=["With Digitized"] * 5 + ["Uninitialized"]))
    assert flow_of(network) == FLOW
    assert network.notes == ["Left out, since they have no direction of flow: '6'."]
    with pytest.raises(IsoscapeError, match="against the flow"):
        read_network(layer(LINES | {3: LINES[3][::-1]}, FlowDir=["in direction"] * 5))


def test_a_small_tree_that_only_divides_needs_its_mouth():
    lines = layer({name: line[::-1] for name, line in LINES.items()})
    with pytest.raises(IsoscapeError, match="give its mouth's"):
        read_network(lines, wrong_way="turn")
    mouth = tuple(lines.to_crs(4326).geometry[4].coords[0])
    assert flow_of(read_network(lines, mouth=mouth)) == FLOW


@pytest.mark.parametrize("start", ["00", "1E", "1234567890123456789"])
def test_ids_that_are_text_stay_text(start):
    ids, down = [f"{start}{it}" for it in LINES], [f"{start}{it}" for it in (3, 3, 5, 5, 0)]
    network = read_network(layer(next_down=down).assign(id=ids))
    assert network.labels["reach"].tolist() == ids
    assert flow_of(network)[ids[0]] == [ids[2]]


def write_grid(path, cells, dtype="uint8"):
    place = {"crs": "EPSG:32730", "transform": Affine(1000, 0, 500_000, 0, -1000, 6_500_000)}
    with rasterio.open(path, "w", "GTiff", *np.shape(cells)[::-1], 1, dtype=dtype, **place) as it:
        it.write(np.array(cells).astype(dtype), 1)
    return path


def test_a_grid_gives_streams_with_their_cells_areas(tmp_path):
    pytest.importorskip("pyflwdir", reason="the extra 'rivers' is absent")
    cells = [[4, 247, 4], [2, 247, 8], [1, 4, 247], [247, 4, 16], [247, 0, 247]]
    network = read_network(write_grid(tmp_path / "d8.tif", cells), min_area=2)
    assert sorted(network.flow.gathered(network.weights.water)) == pytest.approx([2, 2, 8])
    signed = read_network(write_grid(tmp_path / "signed.tif", cells, "int8"), min_area=2)
    assert carried(signed) == pytest.approx(carried(network))
    with pytest.raises(IsoscapeError, match="holds 3, which is no flow direction"):
        read_network(write_grid(tmp_path / "taudem.tif", [[1, 3], [5, 7]]))
    with pytest.raises(IsoscapeError, match="ends in a loop"):
        read_network(write_grid(tmp_path / "loop.tif", [[1, 16], [1, 0]]))


def test_what_is_no_network_is_refused(tmp_path):
    for lines, message in (
        (layer().set_crs(None, allow_override=True), "has no CRS"),
        (layer().set_crs(4326, allow_override=True), "is not in degrees"),
        (layer().set_geometry(layer().centroid), "holds no lines"),
    ):
        with pytest.raises(IsoscapeError, match=message):
            read_network(lines)
    for name in ("brooks", "canals"):
        layer().to_file(path := tmp_path / "two.gpkg", layer=name)
    with pytest.raises(IsoscapeError, match="lines in brooks, canals; name one"):
        read_network(path)
    assert flow_of(read_network(path, layer="Brooks")) == FLOW
