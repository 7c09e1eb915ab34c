/* An honest driver in C, with no library and no allocation. It makes the same choices as
 * mediator/driver/reference: oldest request first, the lowest free slot, the largest
 * pieces, and FUA when the device is trusted with it. doorbell.h says how to build it.
 */
#include "doorbell.h"

#include <stdbool.h>
#include <stddef.h>

enum { MAX_REQUESTS = 4096, MAX_LIST_PAGES = 3, PAGE_BYTES = 4096, PRPS_PER_PAGE = 512, MAX_RANGES = 256 };
enum { NVME_FLUSH = 0x00, NVME_WRITE = 0x01, NVME_READ = 0x02, NVME_WRITE_ZEROES = 0x08, NVME_DATASET_MANAGEMENT = 0x09 };
enum { NVME_FUA = 1 << 30, NVME_DEALLOCATE = 1 << 2 };

enum state {
	READY,     /* waits for a slot */
	BLOCKED,   /* waits for a command on its own blocks to end */
	OBSERVING, /* waits for an observation */
	PROPOSING, /* waits for a verdict */
	RUNNING,   /* waits for its command to end */
	STATES,
};

struct request {
	uint64_t id, lba, blocks;
	uint8_t op, state, slot;
	bool durable;
	bool disturbed; /* a command on its blocks ended since its last message, so the answer may be out of date */
};

static struct doorbell_hello device;
static uint64_t list_pages[DOORBELL_MAX_SLOTS][MAX_LIST_PAGES];

static struct request requests[MAX_REQUESTS]; /* oldest first */
static int pending, count[STATES];
static uint64_t claimed; /* the slots of unanswered proposals */
static int room;         /* a guess at how many more requests are worth observing */
static bool woken;       /* a command ended since an observation last found no slot */

static uint64_t lesser(uint64_t a, uint64_t b) { return a < b ? a : b; }

/* Encoding. Each function returns how many words of side it filled. */

static uint64_t side[MAX_LIST_PAGES * PRPS_PER_PAGE];

static uint32_t set_prps(struct doorbell_command *c, const struct doorbell_observation *o, uint64_t blocks) {
	uint32_t pages = (o->offset_bytes + blocks * device.block_bytes + PAGE_BYTES - 1) / PAGE_BYTES, words = 0;
	c->prp1 = o->pages[0] + o->offset_bytes;
	if (pages <= 2) {
		c->prp2 = pages == 2 ? o->pages[1] : 0;
		return 0;
	}
	c->prp2 = list_pages[c->id][0];
	for (uint32_t i = 1; i < pages; i++) {
		/* A list page's last place chains to the next, unless one entry is left. */
		if ((words + 1) % PRPS_PER_PAGE == 0 && i < pages - 1) {
			side[words] = list_pages[c->id][(words + 1) / PRPS_PER_PAGE];
			words++;
		}
		side[words++] = o->pages[i];
	}
	return words;
}

static uint32_t set_ranges(struct doorbell_command *c, uint64_t lba, uint64_t blocks) {
	uint32_t ranges = 0;
	for (; blocks > 0 && ranges < MAX_RANGES; ranges++) {
		uint64_t length = lesser(blocks, UINT32_MAX);
		side[2 * ranges] = length << 32; /* after 32 bits of attributes */
		side[2 * ranges + 1] = lba;
		lba += length;
		blocks -= length;
	}
	c->opcode = NVME_DATASET_MANAGEMENT;
	c->prp1 = list_pages[c->id][0];
	c->dword10 = ranges - 1;
	c->dword11 = NVME_DEALLOCATE;
	return 2 * ranges;
}

static uint32_t encode(struct doorbell_command *c, const struct request *r, const struct doorbell_observation *o) {
	uint64_t lba = r->lba + o->done, left = r->blocks - o->done;
	if (r->op == DOORBELL_FLUSH || left == 0) {
		c->opcode = NVME_FLUSH;
		return 0;
	}
	if (r->op == DOORBELL_DISCARD)
		return set_ranges(c, lba, lesser(left, device.max_discard));

	bool zeroes = r->op == DOORBELL_WRITE_ZEROES;
	uint64_t blocks = lesser(left, zeroes ? device.max_zeroes : device.max_transfer);
	c->opcode = zeroes ? NVME_WRITE_ZEROES : r->op == DOORBELL_WRITE ? NVME_WRITE : NVME_READ;
	c->dword10 = (uint32_t)lba;
	c->dword11 = (uint32_t)(lba >> 32);
	c->dword12 = (uint32_t)blocks - 1;
	/* After one piece without FUA the flush is owed anyway. */
	if (r->durable && device.trust_fua && o->all_fua)
		c->dword12 |= NVME_FUA;
	return zeroes ? 0 : set_prps(c, o, blocks);
}

/* Scheduling. */

/* Answers may outlive their request, so this may find none. */
static struct request *find(uint64_t id) {
	for (int i = 0; i < pending; i++)
		if (requests[i].id == id)
			return &requests[i];
	return NULL;
}

static void enter(struct request *r, enum state next) {
	if (r->state == PROPOSING)
		claimed &= ~(UINT64_C(1) << r->slot);
	count[r->state]--;
	count[next]++;
	r->state = next;
	r->disturbed = false;
}

static void forget(struct request *r) {
	enter(r, READY);
	count[READY]--;
	pending--;
	__builtin_memmove(r, r + 1, (size_t)(requests + pending - r) * sizeof *r);
}

static void observe(struct request *r) {
	enter(r, OBSERVING);
	doorbell_observe(r->id);
}

static void propose(struct request *r, const struct doorbell_observation *o) {
	uint64_t unclaimed = o->free_slots & ~claimed;
	r->slot = (uint8_t)__builtin_ctzll(unclaimed ? unclaimed : o->free_slots);
	claimed |= UINT64_C(1) << r->slot;
	enter(r, PROPOSING);
	struct doorbell_command command = {.id = r->slot, .namespace_id = device.namespace_id};
	uint32_t words = encode(&command, r, o);
	doorbell_propose(r->id, o->token, &command, side, words * sizeof *side);
}

static void add_room(void) {
	room += room < (int)device.slots;
	woken = true;
}

static bool overlap(const struct request *a, const struct request *b) {
	return a->lba - b->lba < b->blocks || b->lba - a->lba < a->blocks;
}

/* Notes that a command of ended is over. NULL stands for any request. */
static void unblock(const struct request *ended) {
	for (struct request *r = requests; r < requests + pending; r++) {
		if (ended && r != ended && !overlap(r, ended))
			continue;
		if (r->state == BLOCKED)
			enter(r, READY);
		else if (r->state == OBSERVING || r == ended)
			r->disturbed = true;
	}
}

static void on_hello(const struct doorbell_hello *h) {
	device = *h;
	room = (int)h->slots;
	for (uint32_t slot = 0; slot < h->slots; slot++)
		for (uint32_t i = 0; i < lesser(h->pages_per_slot, MAX_LIST_PAGES); i++)
			list_pages[slot][i] = h->list_pages[slot * h->pages_per_slot + i];
}

static void on_dispatch(const struct doorbell_dispatch *d) {
	if (pending == MAX_REQUESTS)
		__builtin_trap();
	struct request *r = &requests[pending++];
	*r = (struct request){.id = d->request, .lba = d->lba, .blocks = d->blocks, .op = d->op, .durable = d->durable};
	count[READY]++;
	/* An idle device should not wait for another request's slow message. */
	if (room == 0 && count[RUNNING] == 0)
		observe(r);
}

static void on_observation(const struct doorbell_observation *o) {
	struct request *r = find(o->request);
	if (!r || r->state != OBSERVING)
		return;
	bool must_wait = o->busy || o->in_flight;
	if (!must_wait && o->free_slots)
		propose(r, o);
	else
		enter(r, must_wait && !r->disturbed ? BLOCKED : READY);

	int planning = count[OBSERVING] + count[PROPOSING], free_count = __builtin_popcountll(o->free_slots);
	room = free_count > planning ? free_count - planning : 0;
	/* The news of a free slot may have overtaken this snapshot. If no other
	 * answer is due, nothing would bring that news again. */
	if (free_count == 0 && planning == 0 && woken) {
		room = 1;
		woken = false;
	}
}

static void on_verdict(const struct doorbell_verdict *v) {
	struct request *r = find(v->request);
	if (!r)
		return;
	if ((v->token.bits[0] | v->token.bits[1]) == 0) { /* a refused Observe: the request is lost */
		forget(r);
		add_room();
	} else if (r->state == PROPOSING) {
		if (v->reason == DOORBELL_ACCEPTED && !r->disturbed)
			enter(r, RUNNING);
		else
			observe(r);
	}
}

static void on_progress(const struct doorbell_progress *p) {
	struct request *r = find(p->request);
	unblock(r);
	if (r && !p->ended && r->state == RUNNING) {
		woken = true;
		observe(r); /* its next command takes the place of its last */
		return;
	}
	add_room();
	if (r && p->ended)
		forget(r);
}

static void doorbell_on_event(const union doorbell_event *event) {
	switch (event->header.kind) {
	case DOORBELL_HELLO: on_hello(&event->hello); break;
	case DOORBELL_DISPATCH: on_dispatch(&event->dispatch); break;
	case DOORBELL_OBSERVATION: on_observation(&event->observation); break;
	case DOORBELL_VERDICT: on_verdict(&event->verdict); break;
	case DOORBELL_PROGRESS: on_progress(&event->progress); break;
	case DOORBELL_TICK: unblock(NULL); add_room(); break;
	}
	for (struct request *r = requests; room > 0 && count[READY] > 0; r++) {
		if (r->state == READY) {
			room--;
			observe(r);
		}
	}
}
