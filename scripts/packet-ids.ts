// Writes src/protocol/packet-ids.ts from minecraft-data.
import { writeFileSync } from 'node:fs'
import minecraftData from 'minecraft-data'

type Packets = Record<string, Record<string, { types: { packet: [string, { type: [string, Mapper] }[]] } }>>
type Mapper = { mappings: Record<string, string> }

/** Releases that minecraft-data has no packets for, each with one whose ids are the same in Velocity or Minestom. */
const SAME_AS: Record<number, number> = { 108: 107, 485: 480, 776: 775 }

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

function idsOf(packets: Packets): string[] {
  return Object.values(COLUMNS).map(([state, direction, name]) => {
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
  const source = SAME_AS[protocol] ?? protocol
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
  return [`  ${String(protocol).padStart(3)}: [${idsOf(data.protocol as Packets).join(', ')}], // ${label}`]
})

writeFileSync(
  new URL('../src/protocol/packet-ids.ts', import.meta.url),
  `// Written by \`npm run packet-ids\` from minecraft-data. Do not edit.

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
