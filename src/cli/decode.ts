import { text } from 'node:stream/consumers'
import type { Command } from 'commander'
import { CraftbusError } from '../base/errors.ts'
import { count } from '../base/text.ts'
import { explain } from '../message/explain.ts'
import { EXIT, examples, print, printJson, show } from './terminal.ts'

export function addDecode(program: Command): void {
  program
    .command('decode')
    .description("explain a message's bytes, and where they stop being valid")
    .argument('[hex...]', 'the bytes as hex, with or without spaces, colons, commas or 0x (default: standard input)')
    .option('--json', 'print JSON')
    .addHelpText('after', examples('decode 00017400016f000170', 'decode 00 01 74 00 01 6f 00 05 61 62'))
    .addHelpText('after', '\nExits with 1 if the bytes are not a valid message.')
    .action(run)
}

function parseHex(input: string): Buffer {
  const groups = input.split(/[\s,:[\]-]+|(?=0x)/i).filter(Boolean)
  const bytes = groups.map((group) => (/^0x.$/i.test(group) ? `0${group[2]}` : group.replace(/^0x/i, ''))).join('')
  const stray = /[^0-9a-f]/i.exec(bytes)
  const problem = !bytes
    ? 'No bytes were given'
    : stray
      ? `"${stray[0]}" is not a hex digit`
      : bytes.length % 2
        ? 'A byte takes two hex digits, but the count is odd'
        : undefined
  if (problem) throw new CraftbusError('INVALID_ARGUMENT', problem)
  return Buffer.from(bytes, 'hex')
}

async function run(hex: string[], options: { json?: boolean }): Promise<void> {
  const result = explain(parseHex(hex.length > 0 || process.stdin.isTTY ? hex.join(' ') : await text(process.stdin)))
  if (!result.valid) process.exitCode = EXIT.no
  if (options.json) return printJson(result)
  for (const { name, start, end, text } of result.fields) {
    print(`${show(`bytes ${start}-${end - 1}`.padEnd(16), 'dim')} ${name.padEnd(8)} ${show(JSON.stringify(text))}`)
  }
  const { problem, trailer, trailing } = result
  if (trailer) print(`Tracked: run ${trailer.run}, number ${trailer.sequence}.`)
  else if (trailing) print(`Receivers ignore the ${count(trailing, 'byte')} after the payload.`)
  print(
    problem
      ? show(`Not valid from byte ${problem.offset}: ${problem.reason}.`, 'red')
      : show('A valid message.', 'green'),
  )
}
