"""Options for a JVM whose work is short: they trade its top speed for less CPU at the start."""

QUICK_START = (
    "-XX:+IgnoreUnrecognizedVMOptions",  # Only Linux has huge pages.
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:+UseTransparentHugePages",
    "-XX:-AlwaysPreTouch",
    "-XX:-BytecodeVerificationRemote",
)
