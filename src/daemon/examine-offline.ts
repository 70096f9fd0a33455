import { within } from '../base/timing.ts'
import type { Transport } from '../bus/transport.ts'
import type { Facts } from '../observe/facts.ts'
import { probe } from '../proxy/probe.ts'
import type { Config } from './config.ts'
import { examineConfig } from './examine.ts'
import { readSecrets } from './secrets.ts'

const BROKER_MS = 3000
const SILENT = { debug() {}, info() {}, warn() {}, error() {} }

/** What can be learnt with no relay to ask, by trying the backends and the broker from here. */
export async function examineOffline(config: Config): Promise<Facts> {
  const { broker } = readSecrets(config)
  const [facts, down] = await Promise.all([
    examineConfig(config, (_, backend) => probe(backend, true)),
    broker && isDown(broker.transport, config.settings.channels[0] as string),
  ])
  return { ...facts, broker: down === undefined ? undefined : { down, malformed: false, conflicts: [] } }
}

async function isDown(transport: Transport, channel: string): Promise<boolean> {
  const subscription = transport.open({ channel, serverId: '', logger: SILENT, receive() {}, connected() {} })
  return within(BROKER_MS, 'Subscribing', subscription.confirmed)
    .then(
      () => false,
      () => true,
    )
    .finally(() => subscription.close())
}
