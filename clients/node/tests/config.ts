import { backlot } from "backlot/vitest/config";
import { defineConfig } from "vitest/config";

export default defineConfig({
  plugins: [backlot({ out: "results", sandbox: { grace: "200ms" } })],
  test: { testTimeout: 60_000, hookTimeout: 60_000 },
});
