import { defineConfig } from 'vitest/config'

const limits = { testTimeout: 60_000, hookTimeout: 60_000 }

export default defineConfig({
  test: {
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
