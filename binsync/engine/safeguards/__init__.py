"""What keeps a new config, a new server or a failing rule from emptying a sink."""
