import { parseAddress } from '../base/address.ts'
import { reasonOf } from '../base/errors.ts'
import type { BackendFacts, Facts } from '../observe/facts.ts'
import { BUILT_IN_IDS } from '../protocol/versions.ts'
import type { Probe } from '../proxy/probe.ts'
import type { Config } from './config.ts'
import { readVelocityFile } from './velocity-file.ts'

export type Prober = (name: string, backend: BackendFacts['backend']) => Promise<Probe>

/** The facts that need no running relay. */
export async function examineConfig(config: Config, probe: Prober): Promise<Facts> {
  const { channels, servers, doctor } = config.settings
  const backends = Object.entries(servers).map(async ([name, server]): Promise<BackendFacts> => {
    const backend = parseAddress(server.backend)
    const { down, protocol, onlineMode = false } = await probe(name, backend)
    const unknownVersions = protocol === undefined || knowsProtocol(config, protocol) ? [] : [protocol]
    const { listen, gateway, 'allow-from': allowFrom } = server
    const hasAllowList = allowFrom !== undefined && !allowFrom.some((range) => range.endsWith('/0'))
    return { name, listen: parseAddress(listen), backend, gateway, hasAllowList, down, onlineMode, unknownVersions }
  })
  const velocity = doctor.velocity === undefined ? undefined : velocityServers(config.resolve(doctor.velocity))
  return {
    channels,
    backends: await Promise.all(backends),
    velocity,
    services: [],
    configWarnings: config.warnings,
    ignore: doctor.ignore,
  }
}

export function knowsProtocol(config: Config, protocol: number): boolean {
  return BUILT_IN_IDS.has(protocol) || protocol in config.proxy.protocols
}

function velocityServers(path: string): Facts['velocity'] {
  try {
    return readVelocityFile(path).servers
  } catch (error) {
    return reasonOf(error)
  }
}
