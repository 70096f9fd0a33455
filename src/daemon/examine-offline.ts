import { within } from '../base/timing.ts'
import { inspect } from '../edges/outbox/audit.ts'
import { describeFault } from '../edges/outbox/outbox-edge.ts'
import type { OutboxDatabase } from '../edges/outbox/table.ts'
import { probe } from '../edges/proxy/probe.ts'
import { namedChannels } from '../message/channel.ts'
import type { Facts } from '../observe/facts.ts'
import type { OutboxStatus } from '../observe/report.ts'
import type { Pipe } from '../transports/pipe.ts'
import type { Config } from './config.ts'
import { examineConfig } from './examine.ts'
import { readSecrets } from './secrets.ts'

const BROKER_MS = 3000
const SILENT = { debug() {}, info() {}, warn() {}, error() {} }

/** What can be learnt with no relay to ask, by trying the backends, the broker and the outbox from here. */
export async function examineOffline(config: Config): Promise<Facts> {
  const { broker, outbox } = readSecrets(config)
  const [facts, down, outboxStatus, inspection] = await Promise.all([
    examineConfig(config, (_, backend) => probe(backend, true)),
    broker && isDown(broker.pipe, namedChannels(config.channels)[0] ?? 'craftbus:doctor'),
    outbox && tryOutbox(outbox.database),
    outbox && inspect(outbox.database, config.watches),
  ])
  return {
    ...facts,
    outbox: outboxStatus,
    outboxFindings: inspection?.problems,
    broker: down === undefined ? undefined : { down, malformed: false, conflicts: [] },
  }
}

async function isDown(pipe: Pipe, channel: string): Promise<boolean> {
  const subscription = pipe.open({ channel, serverId: '', logger: SILENT, receive() {}, connected() {} })
  return within(BROKER_MS, 'Subscribing', subscription.confirmed)
    .then(
      () => false,
      () => true,
    )
    .finally(() => subscription.close())
}

async function tryOutbox(database: OutboxDatabase): Promise<OutboxStatus> {
  try {
    const table = await database.connect()
    return { role: 'connecting', backlog: await table.count().finally(() => table.close()), rejected: 0 }
  } catch (error) {
    return { role: 'down', backlog: null, rejected: 0, lastError: describeFault(database, error) }
  }
}
