import os
import subprocess

env = {name: os.environ[name] for name in ("PATH", "HOME")}
subprocess.run(["ls", "/workspace"], check=True, env=env)
print("done")
