package balance

// openPods is a heap. Its order is: pods that are not failing, those with room, the least load, and the longest wait for a request.
type openPods []*pod

func (o openPods) Len() int { return len(o) }

func (o openPods) Less(i, j int) bool {
	switch a, b := o[i], o[j]; {
	case a.Failing != b.Failing:
		return b.Failing
	case a.isFull() != b.isFull():
		return b.isFull()
	case a.load() != b.load():
		return a.load() < b.load()
	default:
		return a.lastTurn < b.lastTurn
	}
}

func (o openPods) Swap(i, j int) {
	o[i], o[j] = o[j], o[i]
	o[i].place, o[j].place = i, j
}

func (o *openPods) Push(added any) {
	p := added.(*pod)
	p.place, *o = len(*o), append(*o, p)
}

func (o *openPods) Pop() any {
	last := (*o)[len(*o)-1]
	last.place, *o = -1, (*o)[:len(*o)-1]
	return last
}
