// Writes src/protocol/packet-ids.ts from minecraft-data.
import { writeFileSync } from 'node:fs'
import minecraftData from 'minecraft-data'

type Packets = Record<string, Record<string, { types: { packet: [string, { type: [string, Mapper] }[]] } }>>
type Mapper = { mappings: Record<string, string> }

/** Releases that minecraft-data has no packets for, each with a model: one with the same ids, but for `MOVED`. */
const LIKE: Record<number, number> = { 108: 107, 485: 480, 776: 775, 777: 775 }

const COLUMNS = {
  payloadToClient: ['play', 'toClient', 'custom_payload'],
  payloadToServer: ['play', 'toServer', 'custom_payload'],
  playLogin: ['play', 'toClient', 'login'],
  startConfiguration: ['play', 'toClient', 'start_configuration'],
  acknowledgeConfiguration: ['play', 'toServer', 'configuration_acknowledged'],
  configPayloadToClient: ['configuration', 'toClient', 'custom_payload'],
  configPayloadToServer: ['configuration', 'toServer', 'custom_payload'],
  finishConfiguration: ['configuration', 'toClient', 'finish_configuration'],
  acknowledgeFinish: ['configuration', 'toServer', 'finish_configuration'],
  playSetCompression: ['play', 'toClient', 'set_compression'],
} as const

type Column = keyof typeof COLUMNS

/** The ids in which a release of `LIKE` differs from its model. 777's are from ViaVersion's packet lists. */
const MOVED: Record<number, Partial<Record<Column, number>>> = {
  777: { playLogin: 0x32, startConfiguration: 0x78 },
}

function idsOf(packets: Packets, moved: Partial<Record<Column, number>> = {}): string[] {
  return Object.entries(COLUMNS).map(([column, [state, direction, name]]) => {
    const id = moved[column as Column]
    if (id !== undefined) return `0x${id.toString(16).padStart(2, '0')}`
    const mappings = packets[state]?.[direction]?.types.packet[1][0]?.type[1].mappings ?? {}
    return Object.keys(mappings).find((id) => mappings[id] === name) ?? '  -1'
  })
}

const releases = new Map<number, string[]>()
for (const { version = 0, minecraftVersion = '', usesNetty } of minecraftData.versions.pc.toReversed()) {
  if (!usesNetty || version < 47 || !/^\d+(\.\d+)+$/.test(minecraftVersion)) continue
  releases.set(version, [...(releases.get(version) ?? []), minecraftVersion])
}

const rows = [...releases].flatMap(([protocol, names]) => {
  const source = LIKE[protocol] ?? protocol
  // For a release that it lacks, minecraft-data answers with an older one's packets.
  const data = releases
    .get(source)
    ?.map((name) => minecraftData(name))
    .find((each) => each?.version.version === source)
  if (!data) {
    console.log(`No packets for ${names.join(', ')} (protocol ${protocol}); left out`)
    return []
  }
  const label = names.length > 1 ? `${names[0]} to ${names.at(-1)}` : names[0]
  const ids = idsOf(data.protocol as Packets, MOVED[protocol])
  return [`  ${String(protocol).padStart(3)}: [${ids.join(', ')}], // ${label}`]
})

writeFileSync(
  new URL('../src/protocol/packet-ids.ts', import.meta.url),
  `// Written by \`npm run packet-ids\` from minecraft-data and the script's own tables. Do not edit.

export const ID_NAMES = [
${Object.keys(COLUMNS)
  .map((name) => `  '${name}',\n`)
  .join('')}] as const

/** By protocol number, in the order of \`ID_NAMES\`. -1 where the release has no such packet. */
// biome-ignore format: a table
export const ID_ROWS: Record<number, number[]> = {
${rows.join('\n')}
}
`,
)
