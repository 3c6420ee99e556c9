"""`verify`: compare MySQL with a sink, under live writes and in bounded memory. It only reads."""
