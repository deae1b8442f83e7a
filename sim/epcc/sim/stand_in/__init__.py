"""MuJoCo arms behind the real-arm client's interface, for trying the whole way without hardware."""
