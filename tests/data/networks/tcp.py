"""serve PORT | talk ADDRESS PORT SOURCE FILE: one TCP connection that echoes 1 KiB every 50 ms, for 5 minutes."""

import os
import socket
import sys
import time

end = time.monotonic() + 300
if sys.argv[1] == "serve":
    s = socket.create_server(("::", int(sys.argv[2])), family=socket.AF_INET6, dualstack_ipv6=True)
    s.settimeout(300)
    c, _ = s.accept()
    c.settimeout(300)
    while data := c.recv(4096):
        c.sendall(data)
else:
    address, port, source, file = sys.argv[2:]
    for _ in range(100):
        try:
            c = socket.create_connection((address, int(port)), 2, (source, 0) if source else None)
            break
        except OSError:
            time.sleep(0.1)
    c.settimeout(300)
    n = gap = 0
    while time.monotonic() < end:
        t = time.monotonic()
        c.sendall(b"x" * 1024)
        got = 0
        while got < 1024:
            got += len(c.recv(4096)) or sys.exit("closed")
        n += 1
        gap = max(gap, time.monotonic() - t)
        with open(file + ".new", "w") as f:
            print(n, round(gap, 2), file=f)
        os.rename(file + ".new", file)
        time.sleep(0.05)
