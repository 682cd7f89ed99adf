"""Customer segments from a CSV file with categories, skewed amounts, missing values and errors."""

import csv

import numpy as np

from fastclust.tables import fit_table

rng = np.random.default_rng(0)
kind = rng.choice(3, 5000, p=[0.55, 0.3, 0.15])


def mostly(*values: str) -> np.ndarray:
    """Each kind of customer has its usual value, but some have any."""
    return np.where(rng.random(5000) < 0.85, np.array(values)[kind], rng.choice(values, 5000))


table = {
    "age": rng.normal(np.array([29, 58, 43])[kind], 6).astype(int).astype(str),
    "spend": rng.lognormal(np.array([3.6, 4.4, 6.2])[kind], 0.5).round(2),
    "orders": 1 + rng.poisson(np.array([2, 4, 15])[kind]),
    "days since order": rng.gamma(4, np.array([25, 50, 4])[kind]).astype(int),
    "plan": mostly("free", "standard", "premium"),
    "channel": mostly("app", "shop", "web"),
}
table["spend"][:10] = rng.uniform(1e5, 1e7, 10).round()  # errors of entry
table["age"][100:150] = "n/a"
with open("customers.csv", "w", newline="") as file:
    csv.writer(file).writerows([table, *zip(*table.values(), strict=True)])

# The same as: fastclust fit customers.csv -k 3 --outliers 10 -o labelled.csv --report report.html
result = fit_table("customers.csv", 3, n_outliers=10)
result.write("labelled.csv")
result.write_report("report.html")
print(result)
result.plot().savefig("segments.png", dpi=90)
