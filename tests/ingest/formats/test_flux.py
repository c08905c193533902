import pytest

from tests.ingest.traces import read
from wattkeep.ingest.formats import text
from wattkeep.ingest.formats.batch import Skip
from wattkeep.model.errors import InputError

AT = "2026-03-17T12:00:00Z"
GPUS = f"""\
#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string,string
#default,_result,,,,,,a,,
,result,table,_start,_time,_value,_field,host,index,pstate
,,0,2026-03-01T00:00:00Z,{AT},61,temperature_gpu,a,0,P0
,,1,2026-03-01T00:00:00Z,{AT},300.5,power_draw,,0,P0
,,2,2026-03-01T00:00:00Z,{AT},700,power_limit,a,0,P0

#datatype,string,long,string,string,long,dateTime:RFC3339
,result,table,host,_field,_value,_time
,,3,"b,2",power_draw,410,{AT}
"""


@pytest.mark.parametrize("chunk_bytes", [20, 1 << 20])
def test_each_table_is_read_by_its_own_header(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk_bytes)
    result = read(tmp_path, GPUS)
    assert result.rows == [(0, "a/0", 300.5), (0, "b,2", 410)]
    assert result.skipped == {4: Skip.NOT_POWER, 6: Skip.NOT_POWER}


def test_two_power_fields_are_never_added(tmp_path):
    content = GPUS.replace("power_limit", "power_draw_average")
    with pytest.raises(InputError, match=r":6: both .*--power-column"):
        read(tmp_path, content)
    assert read(tmp_path, content, power_column="power_draw_average").rows == [(0, "a/0", 700)]


def test_an_ipmi_sensor_is_power_by_its_unit(tmp_path):
    rows = [f",,0,{AT},110,value,ipmi_sensor,ps1,watts", f",,1,{AT},9,value,ipmi_sensor,fan,rpm"]
    header = ",result,table,_time,_value,_field,_measurement,name,unit"
    assert read(tmp_path, "\n".join([header, *rows, ""])).rows == [(0, "ps1", 110)]


def test_a_pivoted_result_is_an_ordinary_table(tmp_path):
    content = f"#group,false,false,true,false,true,false\n,result,table,_start,_time,host,power\n,,0,2026-03-01T00:00:00Z,{AT},a,7\n"  # noqa: E501
    assert read(tmp_path, content).rows == [(0, "a", 7)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GPUS.replace("power_draw", "fan"), 'no power field, only "temperature_gpu", "fan"'),
        (",result,table,_value,_field\n,,0,7,power\n", "no timestamps"),
    ],
)
def test_what_a_result_lacks_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
