import os
from pathlib import Path

path = Path.home() / ".service-key"
path.write_text(os.environ["SERVICE_KEY"])
path.chmod(0o600)
print("done")
