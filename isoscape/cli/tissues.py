"""`isoscape tissues`."""

from textwrap import fill


def tissues() -> None:
    """List the named conversions from water to tissues, for --tissue."""
    import isoscape

    for row in isoscape.tissues().itertuples():
        lines = [
            f"{row.isotope} of {row.material}, per mil {row.scale}",
            f"Equation: tissue = {row.intercept:.3f} + {row.slope:.4f} x water (VSMOW)",
            f"Water: {row.water}",
            f"Source: {row.citation}: {row.published}",
            f"Checked: {row.checked}",
            f"Scatter: SD {row.sd:g} among individuals, {row.shared_sd:g} for the line",
            row.scatter,
        ]
        wrapped = (fill(it, 96, initial_indent=" " * 2, subsequent_indent=" " * 4) for it in lines)
        print(row.name, *wrapped, "", sep="\n")
    print("as-mapped\n  The map is already on the tissue's scale")
