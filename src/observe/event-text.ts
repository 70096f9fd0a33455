import { clip } from '../base/text.ts'
import type { Departure, TapEvent } from './report.ts'

/** The origin in a message is its sender's own claim. The relay knows the connection that it came by. */
export function senderOf({ from, player, message }: TapEvent): string {
  if (player) return `the player ${player}`
  return !message?.origin || message.origin === from ? from : `${clip(message.origin, 100)} via ${from}`
}

export const PARTINGS: Record<Departure['how'], string> = {
  goodbye: 'said goodbye',
  closed: 'died',
  silent: 'stopped answering',
  'cut-off': 'got cut off',
}
