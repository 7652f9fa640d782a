import { backlot } from "backlot/vitest/config";
import { defineConfig } from "vitest/config";

export default defineConfig({
  plugins: [
    backlot({
      programs: ["redis-server"],
      service: { redis: { start: ["redis-server", "--save", ""], ready: { port: 6379 } } },
    }),
  ],
  test: { testTimeout: 60_000 },
});
