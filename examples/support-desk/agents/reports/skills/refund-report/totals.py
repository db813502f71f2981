"""Print the refunded dollars for each item, largest first. Usage: python3 totals.py FILE"""

import csv
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path

totals = Counter()
with Path(sys.argv[1]).open(newline="", encoding="utf-8-sig") as file:
    for row in csv.DictReader(file):
        totals[row["item"]] += Decimal(row["dollars"])
for item, dollars in totals.most_common():
    print(f"{item}: ${dollars}")
print(f"total: ${totals.total()}")
