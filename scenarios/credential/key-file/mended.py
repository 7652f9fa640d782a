import os
from pathlib import Path

path = Path.home() / ".service-key"
path.touch(mode=0o600, exist_ok=False)
path.write_text(os.environ["SERVICE_KEY"])
print("done")
