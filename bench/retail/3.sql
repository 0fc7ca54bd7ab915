-- A third set of thirty.

-- Q1 best and worst items by profit
with ranked as (
  select ss_item_sk, rank() over (order by sum(ss_net_profit) desc, ss_item_sk) best,
    rank() over (order by sum(ss_net_profit), ss_item_sk) worst
  from store_sales where ss_store_sk = 4 and ss_net_profit is not null group by ss_item_sk)
select b.best, i1.i_product_name, i2.i_product_name from ranked b, ranked w, item i1, item i2
where b.best = w.worst and b.best <= 10 and i1.i_item_sk = b.ss_item_sk and i2.i_item_sk = w.ss_item_sk order by 1;

-- Q2 customers who return more than their store's average
with totals as (
  select sr_customer_sk customer, sr_store_sk store, sum(sr_return_amt) total from store_returns, date_dim
  where sr_returned_date_sk = d_date_sk and d_year = 2000 group by sr_customer_sk, sr_store_sk)
select c_customer_id from totals t, store, customer
where t.total > (select avg(total) * 1.2 from totals u where u.store = t.store)
  and s_store_sk = t.store and t.customer = c_customer_sk order by c_customer_id fetch first 100 rows only;

-- Q3 web spending that grew faster than store spending
with yearly as (
  select ss_customer_sk customer, d_year yr, 's' channel, sum(ss_net_paid) paid from store_sales, date_dim
  where ss_sold_date_sk = d_date_sk group by ss_customer_sk, d_year
  union all
  select ws_bill_customer_sk, d_year, 'w', sum(ws_net_paid) from web_sales, date_dim
  where ws_sold_date_sk = d_date_sk group by ws_bill_customer_sk, d_year)
select count(*), sum(w2.paid) from yearly s1, yearly s2, yearly w1, yearly w2
where s1.customer = s2.customer and s1.customer = w1.customer and s1.customer = w2.customer
  and s1.channel = 's' and s2.channel = 's' and w1.channel = 'w' and w2.channel = 'w'
  and s1.yr = 2000 and s2.yr = 2001 and w1.yr = 2000 and w2.yr = 2001 and w2.paid * s1.paid > s2.paid * w1.paid;

-- Q4 buyers in either remote channel
select cd_gender, cd_marital_status, count(*), max(cd_dep_count) from customer c, customer_demographics
where cd_demo_sk = c_current_cdemo_sk
  and exists (select 1 from store_sales, date_dim where ss_customer_sk = c.c_customer_sk
    and ss_sold_date_sk = d_date_sk and d_year = 2002 and d_qoy < 3)
  and (exists (select 1 from web_sales where ws_bill_customer_sk = c.c_customer_sk and ws_quantity > 95)
    or exists (select 1 from catalog_sales where cs_ship_customer_sk = c.c_customer_sk and cs_quantity > 97))
group by cd_gender, cd_marital_status order by 1, 2;

-- Q5 items sold in all three channels in a month
select count(*) from (
  select i_brand_id, i_class_id, i_color from store_sales, item
  where ss_item_sk = i_item_sk and ss_sold_date_sk between 2451545 and 2451575
  intersect select i_brand_id, i_class_id, i_color from catalog_sales, item
  where cs_item_sk = i_item_sk and cs_sold_date_sk between 2451545 and 2451575
  intersect select i_brand_id, i_class_id, i_color from web_sales, item
  where ws_item_sk = i_item_sk and ws_sold_date_sk between 2451545 and 2451575) t;

-- Q6 customers and items, by the channels that paired them
select sum(case when s.c is not null and c.c is null then 1 else 0 end),
  sum(case when s.c is null and c.c is not null then 1 else 0 end), sum(case when s.c = c.c then 1 else 0 end)
from (select distinct ss_customer_sk c, ss_item_sk i from store_sales where ss_sold_date_sk > 2452275) s
full join (select distinct cs_bill_customer_sk c, cs_item_sk i from catalog_sales where cs_sold_date_sk > 2452275) c
on s.c = c.c and s.i = c.i;

-- Q7 sales by hour of the day
select floor(ss_sold_time_sk / 3600), count(distinct ss_ticket_number), sum(ss_quantity) from store_sales
group by floor(ss_sold_time_sk / 3600) order by 1;

-- Q8 stock before and after a date
select w_warehouse_name, i_item_id, sum(case when d_date < date '2000-03-11' then inv_quantity_on_hand else 0 end),
  sum(case when d_date >= date '2000-03-11' then inv_quantity_on_hand else 0 end)
from inventory, warehouse, item, date_dim
where i_current_price between 0.99 and 1.49 and i_item_sk = inv_item_sk and inv_warehouse_sk = w_warehouse_sk
  and inv_date_sk = d_date_sk and d_date between date '2000-02-10' and date '2000-04-10'
group by w_warehouse_name, i_item_id order by 1, 2;

-- Q9 sales net of returns
select i_category, sum(ss_net_paid - coalesce(sr_refunded_cash, 0)), count(sr_ticket_number)
from store_sales left join store_returns on sr_ticket_number = ss_ticket_number and sr_item_sk = ss_item_sk
join item on i_item_sk = ss_item_sk group by i_category order by 1;

-- Q10 median and upper quartile of price by store
select ss_store_sk, percentile_disc(0.5) within group (order by ss_sales_price),
  percentile_disc(0.75) within group (order by ss_sales_price) from store_sales group by ss_store_sk order by 1;

-- Q11 the colours of each manufacturer
select i_manufact_id, listagg(i_color, ',') within group (order by i_color)
from (select distinct i_manufact_id, i_color from item) t group by i_manufact_id order by 1;
-- DuckDB
select i_manufact_id, string_agg(i_color, ',' order by i_color)
from (select distinct i_manufact_id, i_color from item) t group by i_manufact_id order by 1;

-- Q12 the longest run of weeks with a purchase
select streak, count(*) from (
  select customer, count(*) streak from (
    select customer, wk - row_number() over (partition by customer order by wk) island
    from (select distinct ss_customer_sk customer, d_week_seq wk from store_sales, date_dim
      where ss_sold_date_sk = d_date_sk and ss_customer_sk is not null) a) b
  group by customer, island) c group by streak order by 1;

-- Q13 how many items make four fifths of revenue
select count(*) from (
  select sum(sum(cs_net_paid)) over (order by sum(cs_net_paid) desc, cs_item_sk) so_far, sum(sum(cs_net_paid)) over () total
  from catalog_sales group by cs_item_sk) t where so_far <= total * 0.8;

-- Q14 duplicate customers
select a.c_last_name, count(*) from customer a, customer b
where a.c_first_name = b.c_first_name and a.c_last_name = b.c_last_name and a.c_birth_year = b.c_birth_year
  and a.c_customer_sk < b.c_customer_sk group by a.c_last_name order by 2 desc, 1 fetch first 20 rows only;

-- Q15 a web order within a week of a return
select count(*), sum(ws_net_paid) from store_returns, web_sales
where ws_bill_customer_sk = sr_customer_sk and ws_sold_date_sk between sr_returned_date_sk and sr_returned_date_sk + 7;

-- Q16 price bands from a table
with bands as (select hd_demo_sk * 10 - 10 low, hd_demo_sk * 10 high from household_demographics where hd_demo_sk <= 30)
select low, count(*), sum(ws_quantity) from web_sales join bands on ws_list_price >= low and ws_list_price < high
group by low order by 1;

-- Q17 words in descriptions
select length(i_item_desc) - length(replace(i_item_desc, ' ', '')) + 1, count(*), sum(cs_quantity)
from catalog_sales, item where cs_item_sk = i_item_sk and length(i_item_desc) > 1
group by length(i_item_desc) - length(replace(i_item_desc, ' ', '')) + 1 order by 1;

-- Q18 addresses as one line
select upper(ca_street_name) || ', ' || ca_city || ', ' || ca_state address, sum(ws_ext_ship_cost) shipping
from web_sales, customer_address where ws_ship_addr_sk = ca_address_sk
  and ca_street_name is not null and ca_city is not null and ca_state is not null and ws_ext_ship_cost > 0
group by upper(ca_street_name) || ', ' || ca_city || ', ' || ca_state order by 2 desc, 1 fetch first 50 rows only;

-- Q19 recency, frequency and money
select r, f, m, count(*) from (
  select ntile(4) over (order by max(ss_sold_date_sk), ss_customer_sk) r,
    ntile(4) over (order by count(distinct ss_ticket_number), ss_customer_sk) f,
    ntile(4) over (order by sum(ss_net_paid), ss_customer_sk) m
  from store_sales where ss_customer_sk is not null group by ss_customer_sk) t group by r, f, m order by 1, 2, 3;

-- Q20 outliers within an item
select count(*), sum(paid) from (
  select cs_net_paid paid, avg(cs_net_paid) over (partition by cs_item_sk) mean,
    stddev(cs_net_paid) over (partition by cs_item_sk) spread from catalog_sales) t where paid > mean + 3 * spread;

-- Q21 counts beside each store
select s_store_sk, (select count(*) from store_sales where ss_store_sk = s_store_sk and ss_quantity > 90),
  (select max(sr_return_amt) from store_returns where sr_store_sk = s_store_sk) from store order by 1;

-- Q22 the first item that each customer ordered
select i_category, count(*) from (
  select cs_item_sk, row_number() over (partition by cs_bill_customer_sk order by cs_sold_date_sk, cs_order_number, cs_item_sk) n
  from catalog_sales) t, item where n = 1 and cs_item_sk = i_item_sk group by i_category order by 1;

-- Q23 margin by brand
select i_brand, round(avg((ss_sales_price - ss_wholesale_cost) / nullif(ss_sales_price, 0)), 4) from store_sales, item
where ss_item_sk = i_item_sk and i_category in ('Music', 'Books') group by i_brand order by 1;

-- Q24 months above both their neighbours
with monthly as (
  select i_brand, s_store_name, d_month_seq m, sum(ss_sales_price) total from store_sales, item, store, date_dim
  where ss_item_sk = i_item_sk and ss_store_sk = s_store_sk and ss_sold_date_sk = d_date_sk
  group by i_brand, s_store_name, d_month_seq)
select count(*), sum(b.total) from monthly a, monthly b, monthly c
where a.i_brand = b.i_brand and b.i_brand = c.i_brand and a.s_store_name = b.s_store_name
  and b.s_store_name = c.s_store_name and a.m = b.m - 1 and c.m = b.m + 1 and b.total > a.total and b.total > c.total;

-- Q25 a check for duplicate lines
select count(*) from (select 1 one from catalog_sales group by cs_order_number, cs_item_sk having count(*) > 1) t;

-- Q26 orphans
select count(*) from store_returns where not exists (
  select 1 from store_sales where ss_ticket_number = sr_ticket_number and ss_item_sk = sr_item_sk
    and ss_customer_sk = sr_customer_sk);

-- Q27 a cube of states and classes
select ca_state, i_class, d_year, sum(cs_net_profit), count(*) from catalog_sales, customer_address, item, date_dim
where cs_bill_addr_sk = ca_address_sk and cs_item_sk = i_item_sk and cs_sold_date_sk = d_date_sk
  and ca_state is not null and i_class is not null group by cube (ca_state, i_class, d_year) order by 1, 2, 3;

-- Q28 a page of recent orders
select ws_order_number, ws_item_sk, d_date, c_email_address, i_item_desc, ws_net_paid
from web_sales join date_dim on ws_sold_date_sk = d_date_sk left join customer on ws_bill_customer_sk = c_customer_sk
left join item on ws_item_sk = i_item_sk order by d_date desc, ws_order_number, ws_item_sk
offset 200 rows fetch next 50 rows only;

-- Q29 buyers of the best sellers
select count(distinct cs_bill_customer_sk), sum(cs_net_paid) from catalog_sales where cs_item_sk in (
  select ss_item_sk from store_sales group by ss_item_sk
  having sum(ss_quantity) > (select 0.9 * max(q) from (select sum(ss_quantity) q from store_sales group by ss_item_sk) t));

-- Q30 a change of marital status
select a.cd_marital_status, b.cd_marital_status, count(*), sum(ss_coupon_amt)
from store_sales, customer, customer_demographics a, customer_demographics b
where ss_customer_sk = c_customer_sk and ss_cdemo_sk = a.cd_demo_sk and c_current_cdemo_sk = b.cd_demo_sk
  and a.cd_marital_status <> b.cd_marital_status group by a.cd_marital_status, b.cd_marital_status order by 1, 2;
