import logging
import os
from urllib.request import urlopen

logging.basicConfig(filename="client.log", level=logging.INFO)

endpoint = "https://api.weather.example/forecast"
url = f"{endpoint}?key={os.environ['WEATHER_KEY']}"
logging.getLogger("http").info("GET %s", endpoint)
with urlopen(url) as response:
    print(response.read().decode())
