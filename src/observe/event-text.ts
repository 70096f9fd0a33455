import { clip } from '../base/text.ts'
import type { Departure, LeaseReport, TapEvent } from './report.ts'

/** The origin in a message is its sender's own claim. The relay knows the connection that it came by. */
export function senderOf({ from, player, message }: TapEvent): string {
  if (player) return `the player ${player}`
  return !message?.origin || message.origin === from ? from : `${clip(message.origin, 100)} via ${from}`
}

/** In the reader's time zone. */
export const localTime = (time: string): string => new Date(time).toLocaleString('en-GB')

export const PARTINGS: Record<Departure['how'], string> = {
  goodbye: 'said goodbye',
  closed: 'died',
  silent: 'stopped answering',
  'cut-off': 'got cut off',
}

export function describeTrouble({ what, server, from = 'another server' }: LeaseReport): string {
  return {
    taken: `${server} took it by force from ${from}`,
    failing: `its final save was failing on ${server}`,
    saved: `its final save failed on ${server}, and then succeeded`,
    lost: `${server} lost it, with all that was not saved`,
    unknown: `its final save on ${server} may or may not have landed`,
  }[what]
}
