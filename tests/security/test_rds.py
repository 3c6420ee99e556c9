"""No RDS server can be run here, so a real one's variables are overlaid with those of RDS."""

import pytest

from binsync.source.server.preflight import server_problems
from binsync.source.server.session import Session

UNPREPARED = {"log_bin": "OFF", "binlog_row_metadata": "MINIMAL", "gtid_mode": "OFF_PERMISSIVE"}


@pytest.mark.parametrize(
    ("marks", "binlog", "group"),
    [
        ({"basedir": "/rdsdbbin/mysql-8.4.3.R1/"}, "backup retention period", "DB parameter group"),
        ({"aurora_version": "3.08.0"}, "set binlog_format to ROW", "DB cluster parameter group"),
    ],
)
def test_fixes_on_rds_name_the_parameter_group(secure_mysql, marks, binlog, group):
    class Managed(Session):
        def query(self, sql, arguments=None):
            rows = super().query(sql, arguments)
            return (dict(rows) | UNPREPARED | marks).items() if sql.startswith("SHOW GLOBAL VARIABLES") else rows

    with Managed(secure_mysql.address()) as session:
        fixes = [problem.fix for problem in server_problems(session)]
    assert binlog in fixes[0]
    assert [fix.partition(",")[0] for fix in fixes[1:]] == [
        f"set binlog_row_metadata to FULL in a custom {group}",
        f"set gtid-mode to ON in a custom {group}",
    ]
