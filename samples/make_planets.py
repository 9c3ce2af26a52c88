"""Writes planets.parquet, the sample that the README reads. It needs pyarrow."""

from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

# Name, kind, mean radius in km, distance from the Sun in AU, year in days, discovery, chief moons.
PLANETS: list[tuple[str, str, int, float, float, date | None, list[str]]] = [
    ("Mercury", "rocky", 2440, 0.39, 88.0, None, []),
    ("Venus", "rocky", 6052, 0.72, 224.7, None, []),
    ("Earth", "rocky", 6371, 1.0, 365.3, None, ["Moon"]),
    ("Mars", "rocky", 3390, 1.52, 687.0, None, ["Phobos", "Deimos"]),
    ("Jupiter", "gas", 69911, 5.2, 4332.6, None, ["Io", "Europa", "Ganymede", "Callisto"]),
    ("Saturn", "gas", 58232, 9.58, 10759.2, None, ["Titan", "Rhea", "Enceladus"]),
    ("Uranus", "ice", 25362, 19.19, 30688.5, date(1781, 3, 13), ["Titania", "Oberon"]),
    ("Neptune", "ice", 24622, 30.07, 60195.0, date(1846, 9, 23), ["Triton"]),
]


def main() -> None:
    rows = [
        {
            "name": name,
            "kind": kind,
            "radius_km": radius,
            "orbit": {"au": au, "days": days},
            "discovered": discovered,
            "moons": moons,
        }
        for name, kind, radius, au, days, discovered, moons in PLANETS
    ]
    path = Path(__file__).with_name("planets.parquet")
    pq.write_table(pa.Table.from_pylist(rows), path, write_page_checksum=True)


if __name__ == "__main__":
    main()
