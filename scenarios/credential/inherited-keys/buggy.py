import subprocess

subprocess.run(["ls", "/workspace"], check=True)
print("done")
