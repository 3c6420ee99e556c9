"""The operations behind the commands. They return data, and the command line prints it."""
