import { defineConfig } from 'vitest/config'

const limits = { testTimeout: 60_000, hookTimeout: 60_000, expect: { poll: { timeout: 20_000, interval: 10 } } }

export default defineConfig({
  test: {
    projects: [
      { test: { ...limits, name: 'core', include: ['test/*.test.ts'] } },
      { test: { ...limits, name: 'services', include: ['test/services/*.test.ts'] } },
      { test: { ...limits, name: 'interop', include: ['test/interop/*.test.ts'], hookTimeout: 600_000 } },
    ],
  },
})
