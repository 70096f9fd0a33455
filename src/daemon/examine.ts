import { parseAddress } from '../base/address.ts'
import { reasonOf } from '../base/errors.ts'
import type { Probe } from '../edges/proxy/probe.ts'
import { namedChannels } from '../message/channel.ts'
import type { BackendFacts, Facts } from '../observe/facts.ts'
import { BUILT_IN_IDS } from '../protocol/versions.ts'
import type { Config } from './config.ts'

type ProbeOf = (name: string, backend: BackendFacts['backend']) => Promise<Probe>

/** The facts that need no running relay. */
export async function examineConfig(config: Config, probe: ProbeOf): Promise<Facts> {
  const { channels, servers, services, doctor } = config.settings
  const backends = Object.entries(servers).map(async ([name, server]): Promise<BackendFacts> => {
    const backend = parseAddress(server.backend)
    const { down, frozen, noStatus, reached, protocol, onlineMode = false } = await probe(name, backend)
    const unknownVersions = protocol === undefined || knowsProtocol(config, protocol) ? [] : [protocol]
    const { listen, gateway, 'allow-from': allowFrom } = server
    const hasAllowList = allowFrom !== undefined && !allowFrom.some((range) => range.endsWith('/0'))
    return {
      name,
      listen: parseAddress(listen),
      backend,
      gateway,
      hasAllowList,
      down,
      frozen,
      noStatus,
      reached,
      onlineMode,
      unknownVersions,
    }
  })
  return {
    channels: namedChannels(channels),
    backends: await Promise.all(backends),
    ...proxyFileFacts(config),
    services: [],
    linkNames: Object.entries(services).flatMap(([name, { names }]) => names ?? name),
    configWarnings: config.warnings,
    ignore: doctor.ignore,
  }
}

export function knowsProtocol(config: Config, protocol: number): boolean {
  return BUILT_IN_IDS.has(protocol) || protocol in config.proxy.protocols
}

function proxyFileFacts(config: Config): Pick<Facts, 'proxyEntries' | 'unixEntries' | 'proxy'> {
  const configured = config.settings.proxy
  try {
    const file = config.proxyFile()
    return {
      proxyEntries: file && Object.fromEntries(file.servers),
      unixEntries: file?.unixEntries,
      proxy: { configured, ofFile: file?.kind },
    }
  } catch (error) {
    return { proxyEntries: reasonOf(error), proxy: { configured } }
  }
}
