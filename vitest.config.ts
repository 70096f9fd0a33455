import { availableParallelism } from 'node:os'
import { defineConfig } from 'vitest/config'
import { BaseSequencer, type TestSpecification } from 'vitest/node'

/** Those that need a broker, a database server, a browser or nginx. */
const SERVICES = 'test/**/*.services.test.ts'
/** They take half a minute of one core. */
const SIMULATIONS = 'test/testing/simulation.test.ts'
/** Files that take long for their size. They start first, so that a run does not end with one of them alone. */
const SLOW =
  /simulation|resume|tokens|daemon|doctor|relay-output|outbox|conversations|failover|deafness|example|package|git-url|readme|lease|mail|page|loss|permissions/
const shared = {
  testTimeout: 60_000,
  hookTimeout: 60_000,
  // Loading Minecraft's data costs more than most tests, so files share workers.
  isolate: false,
  restoreMocks: true,
  unstubEnvs: true,
  // The workers fill every core already.
  execArgv: ['--single-threaded-gc'],
}
/** For tests that stay on loopback. Each Node process that they start would first read the machine's extra certificates. */
const local = { ...shared, env: { NODE_EXTRA_CA_CERTS: '' } }

class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => (SLOW.test(moduleId.split('/').at(-1) ?? '') ? 0 : 1)
    return (await super.sort(files)).sort((a, b) => a.project.name.localeCompare(b.project.name) || rank(a) - rank(b))
  }
}

export default defineConfig({
  test: {
    // Tests spend most of their time waiting for servers.
    maxWorkers: Math.min(3 * availableParallelism(), 12),
    sequence: { sequencer: SlowFirst },
    projects: [
      {
        test: {
          ...local,
          name: 'core',
          include: ['test/**/*.test.ts'],
          exclude: [SERVICES, SIMULATIONS, 'test/interop', 'test/package'],
        },
      },
      { test: { ...local, name: 'simulation', include: [SIMULATIONS] } },
      { test: { ...local, name: 'services', include: [SERVICES] } },
      {
        test: {
          ...local,
          name: 'interop',
          include: ['test/interop/*.test.ts'],
          globalSetup: 'test/interop/install.ts',
        },
      },
      { test: { ...shared, name: 'package', include: ['test/package/*.test.ts'], hookTimeout: 600_000 } },
    ],
  },
})
