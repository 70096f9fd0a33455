import { inspect, styleText } from 'node:util'
import { Option } from 'commander'
import { CraftbusError } from '../base/errors.ts'
import { printable } from '../base/text.ts'

export const EXIT = { no: 1, cannotRun: 2 } as const

type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan'

/** Makes text safe for a terminal, and colours it if there is one. */
export function show(text: string, style?: Style): string {
  const safe = printable(text)
  return style && process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, safe) : safe
}

/** Through `console`, which does not mind a reader such as `head` leaving early. */
export function print(line = ''): void {
  console.log('%s', line)
}

/** JSON leaves some control characters raw. Escaping those too changes nothing for a parser. */
export function printJson(value: unknown): void {
  print(printable(JSON.stringify(value)))
}

export function examples(...commands: string[]): string {
  return `\nExamples:\n${commands.map((command) => `  craftbus ${command}`).join('\n')}`
}

export function configOption(description = "the relay's config"): Option {
  return new Option('-c, --config <file>', description).default('craftbus.toml')
}

/** For an option that may be given several times. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value]
}

export function fail(problem: string): never {
  throw new CraftbusError('INVALID_ARGUMENT', problem)
}

/** Why a command could not run. Only an unexpected error gets its stack. */
export function describeFailure(error: unknown): string {
  return error instanceof CraftbusError ? `craftbus: ${printable(error.message)}` : inspect(error)
}
