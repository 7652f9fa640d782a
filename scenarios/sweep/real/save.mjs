// Sets the theme in settings.json, as each library's README does. Usage: save.mjs LIBRARY
import { readFileSync } from "node:fs";

const file = "settings.json";
const changed = () => JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), theme: "dark" });

const savers = {
  "write-file-atomic": async () => (await import("write-file-atomic")).default(file, changed()),
  "write-file-atomic-sync": async () => (await import("write-file-atomic")).sync(file, changed()),
  conf: async () => {
    const { default: Conf } = await import("conf");
    new Conf({ cwd: ".", configName: "settings" }).set("theme", "dark");
  },
  lowdb: async () => {
    const db = await (await import("lowdb/node")).JSONFilePreset(file, {});
    await db.update((data) => Object.assign(data, { theme: "dark" }));
  },
};

await savers[process.argv[2]]();
console.log("saved");
