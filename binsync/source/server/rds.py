"""Fixes for Amazon RDS and Aurora, which allow neither SET PERSIST nor a my.cnf."""

VARIABLES = ("basedir", "aurora_version")
INSTALLED_IN = "/rdsdbbin/"


def rds_fix(variables: dict[str, str], name: str, needed: str) -> str | None:
    """None on any other server."""
    is_aurora = "aurora_version" in variables
    if not is_aurora and not variables["basedir"].startswith(INSTALLED_IN):
        return None
    if name == "log_bin":
        if not is_aurora:
            return "turn automated backups on: set the instance's backup retention period to 1 day or more"
        name, needed = "binlog_format", "ROW"
    parameter = "gtid-mode" if name == "gtid_mode" else name  # As the console lists it.
    group, rebooted = ("DB cluster", "writer") if is_aurora else ("DB", "instance")
    return f"set {parameter} to {needed} in a custom {group} parameter group, and reboot the {rebooted}"
