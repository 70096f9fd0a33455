import { clip } from '../base/text.ts'
import type { TapEvent } from './report.ts'

/** The origin in a message is its sender's own claim. The relay knows the connection that it came by. */
export function senderOf({ from, message }: TapEvent): string {
  return !message?.origin || message.origin === from ? from : `${clip(message.origin, 100)} via ${from}`
}
