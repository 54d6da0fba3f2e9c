"""A workload derived from the TPC-H specification of the Transaction Processing Performance Council."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from pathlib import Path
from random import Random
from typing import Literal

from airflow_dejavu.errors import DejavuError

Format = Literal["parquet", "tbl"]
Parameters = Mapping[str, object]

TABLES: Mapping[str, str] = {
    "region": "r_regionkey BIGINT, r_name STRING, r_comment STRING",
    "nation": "n_nationkey BIGINT, n_name STRING, n_regionkey BIGINT, n_comment STRING",
    "supplier": "s_suppkey BIGINT, s_name STRING, s_address STRING, s_nationkey BIGINT, s_phone STRING, "
    "s_acctbal DECIMAL(15,2), s_comment STRING",
    "customer": "c_custkey BIGINT, c_name STRING, c_address STRING, c_nationkey BIGINT, c_phone STRING, "
    "c_acctbal DECIMAL(15,2), c_mktsegment STRING, c_comment STRING",
    "part": "p_partkey BIGINT, p_name STRING, p_mfgr STRING, p_brand STRING, p_type STRING, p_size INT, "
    "p_container STRING, p_retailprice DECIMAL(15,2), p_comment STRING",
    "partsupp": "ps_partkey BIGINT, ps_suppkey BIGINT, ps_availqty INT, ps_supplycost DECIMAL(15,2), ps_comment STRING",
    "orders": "o_orderkey BIGINT, o_custkey BIGINT, o_orderstatus STRING, o_totalprice DECIMAL(15,2), "
    "o_orderdate DATE, o_orderpriority STRING, o_clerk STRING, o_shippriority INT, o_comment STRING",
    "lineitem": "l_orderkey BIGINT, l_partkey BIGINT, l_suppkey BIGINT, l_linenumber INT, l_quantity DECIMAL(15,2), "
    "l_extendedprice DECIMAL(15,2), l_discount DECIMAL(15,2), l_tax DECIMAL(15,2), l_returnflag STRING, "
    "l_linestatus STRING, l_shipdate DATE, l_commitdate DATE, l_receiptdate DATE, l_shipinstruct STRING, "
    "l_shipmode STRING, l_comment STRING",
}

_REGIONS = {
    "AFRICA": ("ALGERIA", "ETHIOPIA", "KENYA", "MOROCCO", "MOZAMBIQUE"),
    "AMERICA": ("ARGENTINA", "BRAZIL", "CANADA", "PERU", "UNITED STATES"),
    "ASIA": ("CHINA", "INDIA", "INDONESIA", "JAPAN", "VIETNAM"),
    "EUROPE": ("FRANCE", "GERMANY", "ROMANIA", "RUSSIA", "UNITED KINGDOM"),
    "MIDDLE EAST": ("EGYPT", "IRAN", "IRAQ", "JORDAN", "SAUDI ARABIA"),
}
# Some of the 92 that the specification allows.
_COLORS = ("almond", "azure", "coral", "forest", "green", "ivory", "khaki", "lemon", "navy", "olive", "plum", "wheat")


def generate_tables(directory: Path, scale: float, format: Format) -> Path:
    """Write each table to a sub-directory of its name, unless it is there."""
    missing = [table for table in TABLES if not (directory / table).is_dir()]
    if not missing:
        return directory
    generator = Path(sys.executable).with_name("tpchgen-cli")
    if not generator.exists():
        raise DejavuError(f"{generator} is missing; install airflow-dejavu[spark] or airflow-dejavu[hive]")
    # Tables move into place whole, so that an interrupted run is not taken for a finished one.
    unfinished = directory / ".unfinished"
    shutil.rmtree(unfinished, ignore_errors=True)
    options = [f"--scale-factor={scale}", f"--tables={','.join(missing)}", "--parts=1", f"--output-dir={unfinished}"]
    done = subprocess.run([generator, format, *options], capture_output=True, text=True)
    if done.returncode:
        raise DejavuError(f"could not generate TPC-H data at scale {scale}: {done.stderr.strip()}")
    for table in missing:
        (unfinished / table).rename(directory / table)
    unfinished.rmdir()
    return directory


def build_query(number: int, seed: int = 0) -> str:
    """Seed 0 gives the specification's validation parameters; any other draws from its ranges."""
    texts = re.split(r"^-- Q\d+\n", Path(__file__).with_suffix(".sql").read_text(), flags=re.MULTILINE)[1:]
    if not 1 <= number <= len(texts):
        raise DejavuError(f"TPC-H has no query {number}; choose from 1 to {len(texts)}")
    parameters = _draw_parameters(Random(f"{seed} {number}")) if seed else _get_validation_parameters()
    return texts[number - 1].strip().format_map(parameters[number])


def _get_validation_parameters() -> Mapping[int, Parameters]:
    return {
        1: {"end": date(1998, 12, 1) - timedelta(90)},
        2: {"size": 15, "metal": "BRASS", "region": "EUROPE"},
        3: {"segment": "BUILDING", "day": date(1995, 3, 15)},
        4: _build_period(1993, 7, 3),
        5: _build_period(1994, 1, 12) | {"region": "ASIA"},
        6: _build_period(1994, 1, 12) | {"discount": 0.06, "quantity": 24},
        7: {"nation": "FRANCE", "partner": "GERMANY"},
        8: {"nation": "BRAZIL", "region": "AMERICA", "type": "ECONOMY ANODIZED STEEL"},
        9: {"color": "green"},
        10: _build_period(1993, 10, 3),
        11: {"nation": "GERMANY"},
        12: _build_period(1994, 1, 12) | {"modes": _format_strings(["MAIL", "SHIP"])},
        13: {"adjective": "special", "noun": "requests"},
        14: _build_period(1995, 9, 1),
        15: _build_period(1996, 1, 3),
        16: {"brand": "Brand#45", "finish": "MEDIUM POLISHED", "sizes": "49, 14, 23, 45, 19, 3, 36, 9"},
        17: {"brand": "Brand#23", "container": "MED BOX"},
        18: {"quantity": 300},
        19: {"brand1": "Brand#12", "brand2": "Brand#23", "brand3": "Brand#34"}
        | {"quantity1": 1, "quantity2": 10, "quantity3": 20},
        20: _build_period(1994, 1, 12) | {"color": "forest", "nation": "CANADA"},
        21: {"nation": "SAUDI ARABIA"},
        22: {"codes": _format_strings([13, 31, 23, 29, 30, 18, 17])},
    }


def _draw_parameters(random: Random) -> Mapping[int, Parameters]:
    pick, between = random.choice, random.randint
    region = pick(list(_REGIONS))
    nation = pick(_REGIONS[region])
    partner = pick([other for nations in _REGIONS.values() for other in nations if other != nation])
    grade = pick(["STANDARD", "SMALL", "MEDIUM", "LARGE", "ECONOMY", "PROMO"])
    finish = f"{grade} {pick(['ANODIZED', 'BURNISHED', 'PLATED', 'POLISHED', 'BRUSHED'])}"
    metal = pick(["TIN", "NICKEL", "BRASS", "STEEL", "COPPER"])
    packing = pick(["CASE", "BOX", "BAG", "JAR", "PKG", "PACK", "CAN", "DRUM"])
    segment = pick(["AUTOMOBILE", "BUILDING", "FURNITURE", "MACHINERY", "HOUSEHOLD"])
    brands = {f"brand{n}": f"Brand#{between(1, 5)}{between(1, 5)}" for n in (1, 2, 3)}
    year = _build_period(between(1993, 1997), 1, 12)
    return {
        1: {"end": date(1998, 12, 1) - timedelta(between(60, 120))},
        2: {"size": between(1, 50), "metal": metal, "region": region},
        3: {"segment": segment, "day": date(1995, 3, between(1, 31))},
        4: _build_period(1993, between(1, 58), 3),
        5: year | {"region": region},
        6: year | {"discount": between(2, 9) / 100, "quantity": between(24, 25)},
        7: {"nation": nation, "partner": partner},
        8: {"nation": nation, "region": region, "type": f"{finish} {metal}"},
        9: {"color": pick(_COLORS)},
        10: _build_period(1993, between(2, 25), 3),
        11: {"nation": nation},
        12: year
        | {"modes": _format_strings(random.sample(["REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB"], 2))},
        13: {
            "adjective": pick(["special", "pending", "unusual", "express"]),
            "noun": pick(["packages", "requests", "accounts", "deposits"]),
        },
        14: _build_period(1993, between(1, 60), 1),
        15: _build_period(1993, between(1, 58), 3),
        16: {"brand": brands["brand1"], "finish": finish, "sizes": ", ".join(map(str, random.sample(range(1, 51), 8)))},
        17: {"brand": brands["brand1"], "container": f"{pick(['SM', 'LG', 'MED', 'JUMBO', 'WRAP'])} {packing}"},
        18: {"quantity": between(312, 315)},
        19: brands | {"quantity1": between(1, 10), "quantity2": between(10, 20), "quantity3": between(20, 30)},
        20: year | {"color": pick(_COLORS), "nation": nation},
        21: {"nation": nation},
        22: {"codes": _format_strings(random.sample(range(10, 35), 7))},
    }


def _build_period(year: int, month: int, months: int) -> dict[str, object]:
    """A month past 12 runs on into later years."""
    start, end = (date(year + passed // 12, passed % 12 + 1, 1) for passed in (month - 1, month - 1 + months))
    return {"start": start, "end": end}


def _format_strings(values: Iterable[object]) -> str:
    return ", ".join(f"'{value}'" for value in values)
