import pytest

from airflow_dejavu.advice.hardware import InstanceType
from airflow_dejavu.advice.prices import read_prices
from airflow_dejavu.errors import DejavuError

HEADER = "name,cores,memory_gb,price_per_hour\n"


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}small,2,7.5,0.125\nhuge,64,1024,12.5",
        f"Prices,,,\n# in USD, per hour\n\n{HEADER}small,2,7.5,0.125,\n,,,\nhuge,64.0,1024,12.5\nTotal,6,9,9\nby us,,,",
        "Instance type;vCPUs;Memory (GiB);Price per hour\nsmall;2;7,5;0,125 €\nhuge;64;1.024;12,50 €",
        'API Name,Region,Price,vCPU,RAM\nsmall,x,$0.125 hourly,2 vCPUs,7.5 GiB\nhuge,x,$12.500,64 vCPUs,"1,024 GiB"',
        "Type\tCPUs\tMemory MB\tHourly cost\n small \t2\t7680\t1.25E-01\nhuge\t64\t1 TB\t12.5\nsmall\t2\t7680\t.125",
    ],
)
def test_a_list_as_people_save_it(text):
    assert read_prices(text) == (InstanceType("small", 2, 7.5, 0.125), InstanceType("huge", 64, 1024, 12.5))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no column name, cores"),
        ("name,cores,memory_gb,price per month\na,1,1,1", "no column price_per_hour;"),
        ("name,cores,memory_gb,price,cost\na,1,1,1,1", "'price' and 'cost' could each be"),
        (HEADER, "has 0 instance types"),
        (f"{HEADER}a,2,8", "line 2 .* has 3 cells"),
        (f"{HEADER}a,2,8,0,25", "line 2 .* has 5 cells"),
        (f"{HEADER}a,2,8,N/A", "line 2 .*price_per_hour is 'N/A'"),
        (f"{HEADER}a,2,8,-1", "'-1', which is not a positive number"),
        (f"{HEADER}a,2,8,0", "above 0"),
        (f"{HEADER}a,2.5,8,1", "a whole number"),
        (f"{HEADER}a,2,8,9 monthly", "'9 monthly'"),
        (f"{HEADER},2,8,1", "name is missing"),
        (f"{HEADER}a,2,8,1\nA,2,8,2", "line 3 .*listed above"),
        ("name;cores;memory;price\na;2;8;1.234", "may have decimals or thousands"),
        (HEADER + "a,2,8,1\n" * 2001, "from 1 to 2,000"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_list_names_its_cause(text, cause):
    with pytest.raises(DejavuError, match=cause):
        read_prices(text)
