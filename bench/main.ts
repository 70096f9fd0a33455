// `npm run bench` runs them all; `npm run bench -- latency fanout` runs some. docs/performance.md has the method.
import { cpus } from 'node:os'
import { freshness, simulation } from './caches.ts'
import { fanout } from './fanout.ts'
import { fleet } from './fleet.ts'
import { flood } from './flood.ts'
import { gaps } from './gaps.ts'
import { java } from './java.ts'
import { outbox } from './outbox.ts'
import { latency, throughput } from './passthrough.ts'
import { reload } from './reload.ts'
import { reread } from './reread.ts'
import { scale } from './scale.ts'

const BENCHMARKS = {
  throughput,
  latency,
  scale,
  flood,
  reload,
  fanout,
  java,
  fleet,
  outbox,
  reread,
  gaps,
  freshness,
  simulation,
}
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(BENCHMARKS)
const unknown = chosen.find((name) => !(name in BENCHMARKS))
if (unknown) throw new Error(`No benchmark is called ${unknown}. There are: ${Object.keys(BENCHMARKS).join(', ')}`)

console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0].model}`)
for (const name of chosen) await BENCHMARKS[name]()
process.exit()
