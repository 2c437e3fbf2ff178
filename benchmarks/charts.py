"""The manual's bar charts."""


def draw(values, path, label, level, spelling):
    """A bar for each name in `values`: blue from `level` up, and red below it."""
    import matplotlib

    matplotlib.use("svg" if path.suffix == ".svg" else "agg")
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "nearkin", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(7.5, 0.8 + 0.2 * len(values)), layout="constrained")
    colours = ["#2a6f97" if value >= level else "#b23a48" for value in values.values()]
    axes.bar_label(axes.barh(list(values), list(values.values()), color=colours), fmt=spelling)
    axes.axvline(level, color="#444", linewidth=0.8)
    axes.set(xlabel=label, ylim=(len(values) - 0.4, -0.6))
    axes.margins(x=0.07)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
