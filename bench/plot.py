"""Draws the figures that stages.py wrote with --json. It needs Matplotlib."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    figures = json.loads(arguments.figures.read_text())
    ratios, labels = [], []
    for row in figures["workloads"].values():
        peer = min(row["peers"], key=row["peers"].get)
        ratios.append(row["peers"][peer] / row["resident_ms"])
        labels.append(f"{ratios[-1]:.1f}x {peer}")
    _, axes = plt.subplots(figsize=(8, 4), layout="constrained")
    axes.bar_label(
        axes.barh(list(figures["workloads"]), ratios, color="#2a6f97"), labels, padding=4
    )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlim(0, 1.35 * max(ratios))
    axes.set_xlabel(f"the best peer's resident time over gpipe's, on an {figures['card']}")
    axes.spines[["top", "right"]].set_visible(False)
    plt.savefig(arguments.picture, dpi=110)


if __name__ == "__main__":
    main()
