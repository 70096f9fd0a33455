import { availableParallelism } from 'node:os'
import { defineConfig } from 'vitest/config'

const limits = { testTimeout: 60_000, hookTimeout: 60_000 }

export default defineConfig({
  test: {
    // Tests spend about half their time waiting for servers.
    maxWorkers: Math.min(2 * availableParallelism(), 8),
    projects: [
      { test: { ...limits, name: 'core', include: ['test/*.test.ts'] } },
      { test: { ...limits, name: 'services', include: ['test/services/*.test.ts'] } },
      {
        test: {
          ...limits,
          name: 'interop',
          include: ['test/interop/*.test.ts'],
          globalSetup: 'test/interop/install.ts',
        },
      },
      { test: { ...limits, name: 'package', include: ['test/package/*.test.ts'], hookTimeout: 600_000 } },
    ],
  },
})
