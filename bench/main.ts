// `npm run bench` runs them all; `npm run bench -- latency fanout` runs some. docs/performance.md has the method.
import { cpus } from 'node:os'
import { freshness, linkSimulation, simulation } from './caches.ts'
import { direct, outboxFleet } from './crowd.ts'
import { directory } from './directory.ts'
import { fanout } from './fanout.ts'
import { fleet } from './fleet.ts'
import { fleetStart } from './fleet-start.ts'
import { flood } from './flood.ts'
import { gaps } from './gaps.ts'
import { java } from './java.ts'
import { leaseFaults } from './lease-faults.ts'
import { leases } from './leases.ts'
import { mail } from './mail.ts'
import { outbox } from './outbox.ts'
import { outboxTriggers } from './outbox-triggers.ts'
import { latency, throughput } from './passthrough.ts'
import { reload } from './reload.ts'
import { kills, reread } from './reread.ts'
import { scale } from './scale.ts'
import { sharedPort } from './shared-port.ts'
import { soak } from './soak.ts'

const BENCHMARKS = {
  throughput,
  latency,
  scale,
  flood,
  reload,
  fanout,
  'shared-port': sharedPort,
  java,
  fleet,
  'fleet-start': fleetStart,
  direct,
  soak,
  directory,
  leases,
  'lease-faults': leaseFaults,
  mail,
  outbox,
  'outbox-fleet': outboxFleet,
  'outbox-triggers': outboxTriggers,
  reread,
  kills,
  gaps,
  freshness,
  simulation,
  'link-simulation': linkSimulation,
}
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(BENCHMARKS)
const unknown = chosen.find((name) => !(name in BENCHMARKS))
if (unknown) throw new Error(`No benchmark is called ${unknown}. There are: ${Object.keys(BENCHMARKS).join(', ')}`)

console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0].model}`)
for (const name of chosen) await BENCHMARKS[name]()
process.exit()
