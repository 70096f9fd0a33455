export type GapReason = 'reconnected' | 'announced' | 'missed' | 'mid-sequence' | 'silent' | 'restarted'

/** Messages may have been missed: re-read. */
export interface Gap {
  reason: GapReason
  /** Whose messages, when that is known. */
  origin?: string
  /** Only the data of this message type is in doubt, as after `announceAll()`. */
  type?: string
}
