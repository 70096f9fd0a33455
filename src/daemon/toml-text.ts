import { printable } from '../base/text.ts'

/** A JSON string is a TOML or YAML string, once the control characters that JSON leaves raw are escaped too. */
export const quote = (text: string): string => printable(JSON.stringify(text))
export const tomlKey = (name: string): string => (/^[\w-]+$/.test(name) ? name : quote(name))
export const tomlList = (items: string[]): string => `[${items.map(quote).join(', ')}]`
