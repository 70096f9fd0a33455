import { createInterface } from 'node:readline'
import type { Command } from 'commander'
import { CraftbusError } from '../base/errors.ts'
import { clip, count } from '../base/text.ts'
import { senderOf } from '../observe/event-text.ts'
import type { TapLine } from '../observe/report.ts'
import { RelayClient, type RelayOptions, withRelayOptions } from './relay-client.ts'
import { collect, examples, print, printJson, show } from './terminal.ts'

const COLOURS = { delivered: 'green', queued: 'yellow', skipped: 'dim', dropped: 'red' } as const

export function addTap(program: Command): void {
  withRelayOptions(program.command('tap'))
    .description('show live messages, with who got each one and who did not')
    .option('--type <type>', 'only this type; may be repeated', collect)
    .option('--origin <id>', 'only from this server id; may be repeated', collect)
    .option('--channel <channel>', 'only on this channel; may be repeated', collect)
    .option('--heartbeats', "also show tracked members' heartbeats")
    .addHelpText('after', examples('tap', 'tap --type selection-changed --origin hub', 'tap --json | jq .message'))
    .action(run)
}

async function run(
  options: RelayOptions & { type?: string[]; origin?: string[]; channel?: string[]; heartbeats?: boolean },
): Promise<void> {
  const query = new URLSearchParams(options.heartbeats ? 'heartbeats' : '')
  for (const name of ['type', 'origin', 'channel'] as const)
    for (const value of options[name] ?? []) query.append(name, value)
  const response = await new RelayClient(options).open(`tap?${query}`)
  process.on('SIGINT', () => process.exit())
  process.stdout.on('error', () => process.exit())
  console.error('Watching. Press Ctrl+C to stop.')
  try {
    for await (const line of createInterface({ input: response })) {
      if (line && options.json) printJson(JSON.parse(line))
      else if (line) print(describe(JSON.parse(line)))
    }
  } catch {
    // However the stream ends, it is the same news.
  }
  throw new CraftbusError('CLOSED', 'The relay ended the tap')
}

function describe(line: TapLine): string {
  if ('missed' in line) return show(`(${count(line.missed, 'event')} came too fast to show)`, 'yellow')
  const { id, time, channel, message, hex, outcomes, refused, update } = line
  const from = `from ${show(senderOf(line), 'cyan')}`
  const what = message
    ? `${show(clip(message.type, 100), 'bold')} ${from} ${show(JSON.stringify(clip(message.payload, 200)))}`
    : `${show(hex ? `malformed bytes ${hex}` : 'a message', 'red')} ${from}`
  const where = outcomes.map(({ name, kind, outcome }) =>
    show(
      kind === 'delivered' ? name : kind === 'queued' ? `${name} (queued)` : `${name} (${kind}: ${outcome})`,
      COLOURS[kind],
    ),
  )
  const start = `${time.slice(11, 23)} #${id}`
  if (update === 'of-shown') return `${show(`${start} after its wait`, 'dim')} -> ${where.join(', ')}`
  const end = refused ? show(`refused: ${refused}`, 'red') : `-> ${where.join(', ') || 'nobody'}`
  return `${show(`${start} ${channel}`, 'dim')} ${what} ${end}`
}
