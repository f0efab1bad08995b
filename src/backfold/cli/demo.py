"""backfold demo"""

from pathlib import Path


def demo() -> None:
    """Design a coating from 100 runs and check it on the simulator, in a new folder backfold-demo."""
    from backfold.reports.demo import BAND, LIMIT, MADE, NOISE, REQUIREMENT, TOO_TIGHT, highest_in_band, run_demo

    found = run_demo(Path())
    folder, model = found.folder, found.folder / "model.safetensors"
    design = zip(found.designs.x_space.names, found.designs.x[0, 0], strict=True)
    true = highest_in_band(found.true)
    print(
        f"\nThe specification: reflect at most {LIMIT}% from {BAND[0]} to {BAND[1]} nm.",
        f"  The best of the runs reflects up to {highest_in_band(found.runs).min():.3f}%.",
        f"  The design is {', '.join(f'{value:.1f} nm of {name}' for name, value in design)}.",
        f"  It is predicted to reflect up to {highest_in_band(found.designs.y[0, 0]):.3f}%. {found.designs.summary()}",
        f"  On the true simulator it reflects up to {true:.3f}%, so it {'passes' if true <= LIMIT else 'fails'}.",
        f"\nA tighter one: at most {TOO_TIGHT}%. {found.too_tight.summary()}",
        f"\nA part with layers of {', '.join(f'{value:g}' for value in MADE)} nm is measured, with noise.",
        found.draws.summary(),
        f"\nThe runs, the model and the design are in {folder}. Open {folder / 'demo.png'}, then try:\n",
        f"  backfold report {model} --target '{REQUIREMENT}<=0.6' --minimize Al2O3 -o {folder / 'report.html'}",
        f"  backfold sample {model} {folder / 'measured.csv'} --noise {NOISE} --intervals",
        sep="\n",
    )
